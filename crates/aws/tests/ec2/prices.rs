use dovetail_aws::api::Action;
use dovetail_model::Price;

use crate::*;

#[tokio::test]
async fn the_latest_readable_price_counts() {
    let world = World::new();
    let records =
        [("0.04", 5), ("0.09", -5), ("soon", 9)].map(|(price, since)| spot_price("m5.large", B, price, since));
    world.account().spot.extend(records);
    world.account().products.extend(["{".into(), product("m5.large", "0.0000")]);
    let prices = dovetail_aws::current_prices(&world.fake).await.unwrap();
    assert_eq!(prices.on_demand["m5.large"], Price::from_dollars(0.10));
    let spot = &prices.spot.unwrap()["m5.large"];
    assert_eq!([spot[A], spot[B]], [0.032, 0.04].map(Price::from_dollars));
}

#[tokio::test]
async fn the_snapshot_stands_in_until_prices_can_be_read() {
    let mut world = World::new();
    world.account().failing.insert(Action::GetProducts, DENIED);
    world.settle().await;
    assert_eq!(world.offering("m5.large", A, keys::ON_DEMAND).price, Snapshot::built_in().on_demand["m5.large"]);
    assert!(world.message("ValidationSucceeded").contains("may not call pricing:GetProducts"));

    world.account().failing.clear();
    world.pass_minutes(5);
    interruptions::watch(&world, |_| true).await;
    assert_eq!(world.offering("m5.large", A, keys::ON_DEMAND).price, Price::from_dollars(0.10));
    world.settle().await;
    assert_eq!(world.message("ValidationSucceeded"), "");
}

#[tokio::test]
async fn a_failed_refresh_keeps_what_was_known() {
    let world = World::ready().await;
    let catalog = world.ec2.catalog(world.class.as_ref().unwrap());
    world.account().failing.extend([(Action::DescribeInstanceTypes, THROTTLED), (Action::GetProducts, THROTTLED)]);
    world.account().spot.clear();
    world.pass_minutes(12 * 60);
    interruptions::watch(&world, |_| true).await;
    assert_eq!(world.account().count(Action::DescribeSpotPriceHistory), 2);
    assert_eq!(world.ec2.catalog(world.class.as_ref().unwrap()), catalog);
}

#[tokio::test]
async fn an_isolated_vpc_calls_neither_pricing_nor_iam() {
    let mut world = World::with(Settings { isolated_vpc: true, ..Settings::default() });
    world.edit("role", Value::Null);
    world.edit("instanceProfile", json!("mine"));
    world.settle().await;
    garbage::collect_garbage(&world, Vec::new()).await.unwrap();
    world.ec2.release_class(&world.object.to_string()).await.unwrap();
    assert!(world.account().calls.iter().all(|call| !["pricing", "iam"].contains(&call.service())));
    assert_eq!(world.offering("m5.large", A, keys::SPOT).price, Price::from_dollars(0.032));
}

#[tokio::test]
async fn a_lookup_that_is_dropped_at_any_point_loses_no_price() {
    for turns in 1..6 {
        let mut world = World::new();
        let cut_short = async {
            for _ in 1..turns {
                tokio::task::yield_now().await;
            }
        };
        world.account().slow_action = Some(Action::DescribeInstanceTypes);
        tokio::select! {
            biased;
            _ = world.read(true) => panic!("the lookup was not cut short"),
            () = cut_short => {}
        }
        world.account().slow_action = None;
        world.settle().await;
        assert_eq!(world.offering("m5.large", A, keys::SPOT).price, Price::from_dollars(0.032), "{turns} turns");
    }
}

#[tokio::test]
async fn a_standby_keeps_its_prices_current() {
    let mut world = World::new();
    world.read(true).await.unwrap();
    world.account().spot.push(spot_price("m5.large", A, "0.05", 1));
    world.pass_minutes(60);
    world.read(true).await.unwrap();
    world.settle().await;
    assert_eq!(world.offering("m5.large", A, keys::SPOT).price, Price::from_dollars(0.05));
}

#[tokio::test]
async fn spot_in_yuan_is_not_compared_with_the_snapshots_dollars() {
    let mut world = World::with(Settings { isolated_vpc: true, ..Settings::default() });
    world.account().region = Some("cn-north-1");
    world.account().spot.push(spot_price("m5.large", A, "0.22", 1));
    world.settle().await;
    let on_demand = world.offering("m5.large", A, keys::ON_DEMAND).price;
    let assumed = Price::from_dollars(on_demand.per_hour() * dovetail_aws_catalog::ASSUMED_SPOT_SHARE);
    assert_eq!(world.offering("m5.large", A, keys::SPOT).price, assumed);
}
