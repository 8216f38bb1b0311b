//! The text of `/metrics`.

pub(crate) struct Scrape(pub(crate) String);

impl Scrape {
    pub(crate) fn series(&self) -> impl Iterator<Item = &str> {
        self.0.lines().filter(|line| !line.starts_with('#'))
    }

    /// The sum of the series that begin with `prefix`.
    pub(crate) fn total(&self, prefix: &str) -> f64 {
        let matching = self.series().filter(|line| line.starts_with(prefix));
        matching.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }
}
