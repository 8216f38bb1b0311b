//! The removal of what steering has left on nodes.

use dovetail_model::{Cluster, Labels, Meta, Node, keys};
use dovetail_reconciler::{Request, sweep};

#[test]
fn the_sweep_lifts_our_cordons_and_no_others() {
    let mut cluster = Cluster::default();
    for (name, annotations) in
        [("ours", [(keys::HELD_FOR_DAEMONS.into(), "".into())].into()), ("theirs", Labels::new())]
    {
        let meta = Meta { name: name.into(), annotations, ..Meta::default() };
        cluster.insert_node(Node { meta, cordoned: true, ..Node::default() });
    }
    let swept = sweep(&cluster);
    assert!(matches!(&swept[..], [Request::PatchNode { node, cordoned: Some(false), .. }] if node.name == "ours"));
}
