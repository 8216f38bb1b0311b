//! The fields of the custom resources, from their CRDs.

use serde_json::Value;

use super::{assert_generated, code_list, sentence};

/// The description of each field that an EC2NodeClass only passes on to the kubelet. There are over a hundred.
const PASSED_ON: &str = "As in KubeletConfiguration.";

struct Field<'a> {
    /// From the object that it was listed for.
    path: String,
    schema: &'a Value,
    is_required: bool,
}

impl Field<'_> {
    fn description(&self) -> &str {
        self.schema["description"].as_str().unwrap_or_default()
    }

    fn states_default(&self) -> bool {
        self.description().contains("Absent")
    }

    fn item(&self) -> String {
        let mut item = format!("- `{}`: {}", self.path, sentence(self.description()));
        if let Some(values) = self.schema.get("items").unwrap_or(self.schema)["enum"].as_array() {
            item += &format!(" Values: {}.", code_list(values.iter().flat_map(Value::as_str)));
        }
        item + if self.is_required { " Required." } else { "" }
    }
}

/// Each field is followed by those within it.
fn fields_of(schema: &Value) -> Vec<Field<'_>> {
    let object = schema.get("items").unwrap_or(schema);
    let mut fields = Vec::new();
    for (name, schema) in object["properties"].as_object().into_iter().flatten() {
        let is_required = object["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
        let prefix = if schema["type"] == "array" { format!("{name}[]") } else { name.clone() };
        fields.push(Field { path: name.clone(), schema, is_required });
        fields.extend(fields_of(schema).into_iter().map(|it| Field { path: format!("{prefix}.{}", it.path), ..it }));
    }
    fields
}

/// An inner field is only named, unless it has a default.
fn compact(field: &Field<'_>) -> Option<String> {
    if field.path.contains('.') {
        return field.states_default().then(|| field.item());
    }
    let mut inner = fields_of(field.schema);
    let holds = if inner.iter().any(Field::states_default) { "Besides those below, it holds" } else { "It holds" };
    inner.retain(|it| fields_of(it.schema).is_empty() && !it.states_default() && it.description() != PASSED_ON);
    let names = code_list(inner.iter().map(|it| &it.path));
    Some(if names.is_empty() { field.item() } else { format!("{} {holds} {names}.", field.item()) })
}

#[test]
fn the_page_of_custom_resources_is_current() {
    let mut page = String::new();
    for definition in dovetail_api::crd::all() {
        let spec = &serde_json::to_value(definition).unwrap()["spec"];
        let version = &spec["versions"][0];
        let schema = &version["schema"]["openAPIV3Schema"];
        let [kind, group, name, about] =
            [&spec["names"]["kind"], &spec["group"], &version["name"], &schema["description"]]
                .map(|text| text.as_str().unwrap());
        page += &format!("\n## {kind}\n\n{about} Its API version is `{group}/{name}`.");
        if let Some(names) = spec["names"]["shortNames"].as_array().filter(|names| !names.is_empty()) {
            page += &format!(" Short names: {}.", code_list(names.iter().flat_map(Value::as_str)));
        }
        page += "\n\n";
        for field in fields_of(&schema["properties"]["spec"]) {
            let item = if group == "dovetail.dev" { Some(field.item()) } else { compact(&field) };
            page.extend(item.map(|item| item + "\n"));
        }
    }
    assert_generated("custom-resources.md", &page);
}
