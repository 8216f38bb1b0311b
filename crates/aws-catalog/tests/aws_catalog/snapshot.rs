use dovetail_aws_catalog::{Snapshot, TypeFacts};

const FILE: &str = include_str!("../../data/snapshot.csv");

#[test]
fn the_built_in_file_is_as_the_writer_writes_it_from_any_order() {
    let mut snapshot = Snapshot::built_in().clone();
    snapshot.types.reverse();
    let written = snapshot.write().unwrap();
    assert_eq!(written.lines().count(), FILE.lines().count());
    written.lines().zip(FILE.lines()).for_each(|(written, kept)| assert_eq!(written, kept));
}

#[test]
fn the_built_in_file_is_whole() {
    let snapshot = Snapshot::built_in();
    assert!(snapshot.on_demand.len() > 1000, "{}", snapshot.on_demand.len());
    assert!(snapshot.types.is_sorted_by(|a, b| a.name < b.name));
    for facts in &snapshot.types {
        let has_card = facts.network_cards.get(facts.default_network_card as usize).is_some_and(|slots| *slots > 0);
        assert!(facts.vcpus > 0 && facts.memory_mib > 0 && facts.ipv4_per_interface > 0 && has_card, "{facts:?}");
    }
}

#[test]
fn a_damaged_file_says_what_is_wrong() {
    let error = |text: String| Snapshot::read(&text).unwrap_err().to_string();
    assert!(error(FILE.replace("# date", "# day")).contains("no line \"# date"));
    assert!(error(FILE.replace("cluster partition", "huddle")).contains("\"huddle\" is not a placement strategy"));
}

#[test]
fn it_completes_only_the_types_that_it_knows() {
    for (name, expected) in [("m5.large", (9, Some(750))), ("z99.large", (0, Some(1)))] {
        let mut facts = TypeFacts { name: name.into(), network_mbps: Some(1), ..TypeFacts::default() };
        Snapshot::built_in().complete(&mut facts);
        assert_eq!((facts.branch_interfaces, facts.network_mbps), expected);
    }
}
