//! Evaluates the template as CloudFormation would in the mock's account. moto cannot: it takes no policy as a string.

use anyhow::{Context, Result, bail, ensure};
use dovetail_testbed::aws::{ACCOUNT_ID, REGION};
use dovetail_testbed::objects::{items, text};
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::deploy;

pub(crate) struct Stack {
    template: Value,
    parameters: Value,
}

impl Stack {
    /// Fails, naming the parameter, if one breaks a constraint or a rule.
    pub(crate) fn new(mut parameters: Value) -> Result<Self> {
        let source = std::fs::read_to_string(deploy("cloudformation/dovetail.yaml"))?;
        let template: Value = serde_saphyr::from_str(&source)?;
        for (name, declared) in entries(&template["Parameters"]) {
            let value = parameters.get(name).unwrap_or(&declared["Default"]).clone();
            let is_listed = declared.get("AllowedValues").is_none_or(|allowed| items(allowed).contains(&value));
            let matches = Regex::new(text(&declared["AllowedPattern"]))?.is_match(text(&value));
            ensure!(value.is_string() && is_listed && matches, "{name} may not be {value}");
            parameters[name] = value;
        }
        let stack = Self { template, parameters };
        for (_, rule) in entries(&stack.template["Rules"]) {
            for assertion in items(&rule["Assertions"]) {
                let holds =
                    stack.evaluate(&rule["RuleCondition"])? == false || stack.evaluate(&assertion["Assert"])? == true;
                ensure!(holds, "{}", assertion["AssertDescription"]);
            }
        }
        Ok(stack)
    }

    /// The type and the properties of each resource that would be created.
    pub(crate) fn resources(&self) -> Result<Vec<(&str, Value)>> {
        let mut created = Vec::new();
        for (_, resource) in entries(&self.template["Resources"]) {
            if resource.get("Condition").map_or(Ok(true), |condition| self.holds(condition))? {
                created.push((text(&resource["Type"]), self.evaluate(&resource["Properties"])?));
            }
        }
        Ok(created)
    }

    pub(crate) fn outputs(&self) -> Result<Map<String, Value>> {
        let output = |(name, output): (&String, &Value)| Ok((name.clone(), self.evaluate(&output["Value"])?));
        entries(&self.template["Outputs"]).map(output).collect()
    }

    fn holds(&self, condition: &Value) -> Result<bool> {
        self.evaluate(&self.template["Conditions"][text(condition)])?.as_bool().context("there is no such condition")
    }

    fn evaluate(&self, value: &Value) -> Result<Value> {
        match (value, entries(value).next()) {
            (_, Some((name, argument))) if name == "Ref" || name.starts_with("Fn::") => self.call(name, argument),
            (Value::Object(fields), _) => fields.iter().map(|(key, each)| Ok((key, self.evaluate(each)?))).collect(),
            (Value::Array(list), _) => list.iter().map(|each| self.evaluate(each)).collect(),
            _ => Ok(value.clone()),
        }
    }

    fn call(&self, function: &str, argument: &Value) -> Result<Value> {
        let nth = |index: usize| self.evaluate(&argument[index]);
        Ok(match function {
            "Ref" => self.look_up(text(argument))?,
            "Fn::GetAtt" => self.look_up(&format!("{}.{}", text(&argument[0]), text(&argument[1])))?,
            "Fn::If" => nth(if self.holds(&argument[0])? { 1 } else { 2 })?,
            "Fn::Equals" => json!(nth(0)? == nth(1)?),
            "Fn::Not" => json!(nth(0)? == false),
            "Fn::Split" => text(&nth(1)?).split(text(&argument[0])).collect(),
            "Fn::Select" => {
                let index = argument[0].as_u64().context("an index must be a number")?;
                nth(1)?.get(usize::try_from(index)?).context("the index is out of range")?.clone()
            }
            "Fn::Sub" => self.substitute(text(argument.get(0).unwrap_or(argument)), &nth(1)?)?.into(),
            _ => bail!("the model lacks {function}"),
        })
    }

    fn substitute(&self, source: &str, variables: &Value) -> Result<String> {
        let mut parts = source.split("${");
        let mut result = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_once('}').context("a placeholder is not closed")?;
            result += text(&variables.get(name).cloned().map_or_else(|| self.look_up(name), Ok)?);
            result += rest;
        }
        Ok(result)
    }

    /// A parameter, a resource, or `RESOURCE.ATTRIBUTE`.
    fn look_up(&self, name: &str) -> Result<Value> {
        let pseudo =
            json!({"AWS::AccountId": ACCOUNT_ID, "AWS::NoValue": null, "AWS::Partition": "aws", "AWS::Region": REGION});
        if let Some(value) = pseudo.get(name).or(self.parameters.get(name)) {
            return Ok(value.clone());
        }
        let (id, attribute) = name.split_once('.').unwrap_or((name, "Ref"));
        let resource = &self.template["Resources"][id];
        let (prefix, property) = match (text(&resource["Type"]), attribute) {
            ("AWS::IAM::ManagedPolicy", "Ref") => (format!("arn:aws:iam::{ACCOUNT_ID}:policy/"), "ManagedPolicyName"),
            ("AWS::IAM::Role", "Arn") => (format!("arn:aws:iam::{ACCOUNT_ID}:role/"), "RoleName"),
            ("AWS::IAM::Role", "Ref") => (String::new(), "RoleName"),
            ("AWS::SQS::Queue", "Arn") => (format!("arn:aws:sqs:{REGION}:{ACCOUNT_ID}:"), "QueueName"),
            // The name stands for the URL, whose host varies.
            ("AWS::SQS::Queue", "QueueName" | "Ref") => (String::new(), "QueueName"),
            _ => bail!("the model cannot look up {name}"),
        };
        Ok(json!(prefix + text(&self.evaluate(&resource["Properties"][property])?)))
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
