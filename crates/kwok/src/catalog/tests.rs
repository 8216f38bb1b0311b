use serde_json::{Value, json};

use super::*;

fn entry() -> Value {
    json!({
        "name": "m5.2xlarge", "architecture": "amd64", "operatingSystems": ["linux"],
        "resources": {"cpu": 8, "memory": "32768Mi", "nvidia.com/gpu": "1"},
        "offerings": [{"Price": 0.384, "Available": false, "Requirements": [
            {"key": keys::ZONE, "operator": "In", "values": ["a"]},
            {"key": keys::CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]},
        ]}],
    })
}

fn edited(pointer: &str, value: Value) -> Result<Catalog, Error> {
    let mut entry = entry();
    *entry.pointer_mut(pointer).unwrap() = value;
    parse(&json!([entry]).to_string())
}

#[test]
fn the_built_in_types_follow_the_formula() {
    let catalog = built_in();
    assert_eq!((catalog.types().len(), catalog.markets().len()), (144, 8));
    let small = catalog.instance_type("c-1x-amd64-linux").unwrap();
    assert_eq!(small.allocatable.to_string(), "cpu=900m, memory=2038Mi, pods=16, ephemeral-storage=20Gi");
    assert_eq!(small.offerings[0].price, Price::from_dollars(0.019003239));
    assert_eq!(small.offerings[1].price, Price::from_dollars(0.027147484));
    let large = catalog.instance_type("m-128x-arm64-windows").unwrap();
    assert_eq!(TYPE_LABELS.map(|key| large.labels[key].as_str()), ["128", "m", "128", "1Ti"]);
    assert_eq!((large.capacity.pods, large.labels[keys::OS].as_str()), (1024, "windows"));
}

#[test]
fn a_file_gives_labels_overhead_and_defaults() {
    let catalog = parse(&format!("\u{feff}[{}]\r\n", entry())).unwrap();
    let each = &catalog.types()[0];
    assert_eq!(TYPE_LABELS.map(|key| each.labels[key].as_str()), ["2xlarge", "m5", "8", "32Gi"]);
    assert_eq!(each.allocatable.to_string(), "cpu=7900m, memory=32758Mi, pods=110, nvidia.com/gpu=1");
    assert_eq!((each.offerings[0].available, each.offerings[0].reserved), (true, None));
    assert_eq!(edited("/resources/memory", json!("8G")).unwrap().types()[0].labels[MEMORY_LABEL], "8G");
    assert_eq!(edited("/name", json!("Standard_D8")).unwrap().types()[0].labels[FAMILY_LABEL], "S");
}

#[test]
fn field_names_match_in_any_case() {
    let text = json!([entry()]).to_string();
    let recased = text.replace("Price", "price").replace("Requirements", "requirements").replace("name", "NAME");
    assert_eq!(parse(&recased).unwrap(), parse(&text).unwrap());
}

#[test]
fn several_values_become_several_offerings_that_share_labels() {
    let mut first = entry();
    first["operatingSystems"] = json!(["linux", "windows"]);
    first["offerings"][0]["ReservationCapacity"] = json!(3);
    first["offerings"][0]["Requirements"][1]["values"] = json!(["reserved", "spot"]);
    let mut second = first.clone();
    second["name"] = json!("m6.2xlarge");
    let catalog = parse(&json!([first, second]).to_string()).unwrap();
    let [first, second] = catalog.types() else { panic!("expected two types") };
    let offerings: Vec<_> =
        first.offerings.iter().map(|each| (each.labels[keys::OS].as_str(), each.reserved)).collect();
    assert_eq!(offerings, [("linux", Some(3)), ("linux", None), ("windows", Some(3)), ("windows", None)]);
    assert!(!first.labels.contains_key(keys::OS));
    assert!(Arc::ptr_eq(&first.offerings[3].labels, &second.offerings[3].labels));
}

#[test]
fn errors_name_the_type_the_field_and_the_cause() {
    let many: Vec<_> = (0..1001).map(|zone| zone.to_string()).collect();
    for (pointer, value, expected) in [
        ("/resources/memory", json!("8GB"), r#""m5.2xlarge": resources.memory: "8GB" is not a quantity"#),
        ("/resources/cpu", json!("-1"), "resources.cpu: expected a quantity of 0 or more"),
        ("/resources/cpu", json!(0), "resources: a machine needs some cpu"),
        ("/name", Value::Null, "instance type number 1: name: missing"),
        ("/name", json!("big box"), "name: expected a label value"),
        ("/operatingSystems", json!("linux"), r#"operatingSystems: expected a list, found "linux""#),
        ("/offerings/0/Price", json!("1"), "offerings[0].Price: expected dollars per hour"),
        ("/offerings/0/Requirements/0/operator", json!("Gt"), "Requirements[0].operator: expected In or"),
        ("/offerings/0/Requirements/0/key", json!("zone"), "no requirement gives topology.kubernetes.io/zone"),
        ("/offerings/0/Requirements/0/values", json!(many), "more than 1000 combinations"),
    ] {
        let message = edited(pointer, value).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    for (text, expected) in
        [(json!([entry(), entry()]).to_string(), "same name"), ("{}".into(), "JSON array"), ("[\n{".into(), "line 2")]
    {
        let message = parse(&text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
