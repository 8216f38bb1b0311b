//! Mutated fields, held against plain readings of them.

use dovetail_model::{BudgetSize, Labels, Policy};
use dovetail_state::read_policy;
use serde_json::{Value, json};

fn read(spec: Value) -> Option<Policy> {
    let (policy, fault) = read_policy(&serde_json::from_value(json!({"spec": spec})).unwrap());
    fault.is_none().then_some(policy)
}

#[test]
fn a_budget_is_a_count_or_a_percentage() {
    dovetail_fuzz::mutations(&["10%", "100%", "0", "25"], 3000, |text| {
        let digits = text.strip_prefix('+').unwrap_or(text);
        let unit = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        let expected = match (digits[..digits.len() - unit.len()].parse::<u32>(), unit) {
            (Ok(count), "") => Some(BudgetSize::Nodes(count)),
            (Ok(percent @ 0..=100), "%") => Some(BudgetSize::Percent(percent)),
            _ => None,
        };
        assert_eq!(read(json!({"sharedBudget": text})).map(|policy| policy.shared_budget), expected.map(Some));
    });
}

/// Each sample is expressions with commas between them: a key, an operator and the values.
#[test]
fn a_selector_matches_what_its_expressions_say() {
    let samples = ["tier In web 1,team Exists", "tier NotIn 2 batch,gpu DoesNotExist", "team In 7,team NotIn 8"];
    let labels = Labels::from([("tier".into(), "web".into()), ("team".into(), "7".into())]);
    dovetail_fuzz::mutations(&samples, 1000, |text| {
        let (mut expressions, mut verdicts) = (Vec::new(), Vec::new());
        for expression in text.split(',') {
            let words: Vec<_> = expression.split(' ').collect();
            let [key, operator, ref values @ ..] = words[..] else { continue };
            let value = labels.get(key).map(|value| value.as_str());
            let is_listed = value.is_some_and(|value| values.contains(&value));
            expressions.push(json!({"key": key, "operator": operator, "values": values}));
            verdicts.push(match (operator, values.is_empty()) {
                ("In", false) => Some(is_listed),
                ("NotIn", false) => Some(!is_listed),
                ("Exists", true) => Some(value.is_some()),
                ("DoesNotExist", true) => Some(value.is_none()),
                _ => None,
            });
        }
        let expected = (!verdicts.contains(&None)).then(|| !verdicts.contains(&Some(false)));
        let policy = read(json!({"nodePoolSelector": {"matchExpressions": expressions}}));
        assert_eq!(policy.map(|policy| policy.selector.matches(&labels)), expected);
    });
}
