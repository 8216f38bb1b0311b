//! Values over time. Names go only into the legend, which is HTML and escaped as such.

use anyhow::Result;
use dovetail_model::SignedDuration;
use dovetail_sim::Sample;
use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

const SIZE: (u32, u32) = (560, 220);
/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
    RGBColor(240, 228, 66),
    RGBColor(170, 170, 170),
];

pub(super) struct Chart<'a> {
    pub(super) title: &'a str,
    pub(super) shape: Shape,
    /// Each series has a value for every sample.
    pub(super) series: Vec<(&'a str, Vec<f64>)>,
}

#[derive(PartialEq)]
pub(super) enum Shape {
    Lines,
    Stack,
}

impl Chart<'_> {
    pub(super) fn draw(mut self, samples: &[Sample]) -> Result<Markup> {
        for index in (1..self.series.len()).filter(|_| self.shape == Shape::Stack) {
            let below = self.series[index - 1].1.clone();
            self.series[index].1.iter_mut().zip(below).for_each(|(value, below)| *value += below);
        }
        let mut svg = String::new();
        self.plot(&mut svg, samples)?;
        Ok(html! {
            figure {
                figcaption { (self.title) }
                (PreEscaped(svg))
                ul {
                    @for ((name, _), RGBColor(red, green, blue)) in self.series.iter().zip(COLOURS.iter().cycle()) {
                        li { i style=(format!("background: rgb({red}, {green}, {blue})")) {} (name) }
                    }
                }
            }
        })
    }

    fn plot(&self, svg: &mut String, samples: &[Sample]) -> Result<()> {
        let start = samples.first().map(|first| first.time).unwrap_or_default();
        let length = samples.last().map_or(0.0, |last| last.time.duration_since(start).as_secs_f64());
        // Ticks fall on whole units.
        let (unit, pattern) = match length / 3600.0 {
            ..3.0 => (60.0, "%H:%M"),
            ..72.0 => (3600.0, "%a %H:%M"),
            _ => (86_400.0, "%a %d"),
        };
        let label = |at: &f64| (start + SignedDuration::from_secs((at * unit) as i64)).strftime(pattern).to_string();
        let top = self.series.iter().flat_map(|(_, values)| values).copied().fold(0.0, f64::max);
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(8)
            .margin_right(28)
            .x_label_area_size(22)
            .y_label_area_size(44)
            .build_cartesian_2d(0.0..length / unit, 0.0..if top > 0.0 { top * 1.05 } else { 1.0 })?;
        chart
            .configure_mesh()
            .x_labels(8)
            .y_labels(6)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .axis_style(BLACK.mix(0.3))
            .label_style(("sans-serif", 14).into_font().color(&BLACK.mix(0.7)))
            .x_label_formatter(&label)
            .y_label_formatter(&|value| format!("{}", (value * 1e4).round() / 1e4))
            .draw()?;
        for (index, (_, values)) in self.series.iter().enumerate().rev() {
            let times = samples.iter().map(|sample| sample.time.duration_since(start).as_secs_f64() / unit);
            let (points, colour) = (times.zip(values.iter().copied()), COLOURS[index % COLOURS.len()]);
            match self.shape {
                Shape::Lines => chart.draw_series(LineSeries::new(points, colour))?,
                Shape::Stack => chart.draw_series(AreaSeries::new(points, 0.0, colour).border_style(colour))?,
            };
        }
        Ok(area.present()?)
    }
}
