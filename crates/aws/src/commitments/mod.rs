//! Reads an account's Reserved Instances and Savings Plans as the entries of a PricingPolicy.
//!
//! Cost Explorer is not called, since it charges for each request.

mod entries;

use std::collections::BTreeMap;
use std::error::Error as StdError;

use dovetail_api::{ReservedInstances, SavingsPlan};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use crate::api::{self, Billing, Error};
use entries::Scope;

/// A plan in any other state has ended or was never bought.
const OPEN_STATES: [&str; 4] = ["active", "queued", "payment-pending", "pending-return"];
/// For a plan whose rates cannot be read. Too low a discount leaves some of the plan unused. Too high a one would buy
/// on-demand nodes that the plan does not cover.
const GUESSED_PERCENT: f64 = 20.0;
const PLANS_AT_ONCE: usize = 4;
/// How many commitments a warning names.
const NAMED: usize = 5;

/// The commitments that can cover nodes in one region.
#[derive(Debug, Default)]
pub struct Commitments {
    pub region: String,
    pub reserved_instances: Vec<ReservedInstances>,
    pub savings_plans: Vec<SavingsPlan>,
    /// What could not be read, was left out or was guessed.
    pub warnings: Vec<String>,
}

impl Commitments {
    /// `share` is the part of each commitment that the cluster may use, from 0 to 1.
    ///
    /// A missing right is a warning. Any other failure is an error, since it may pass, and a policy that lacked a
    /// commitment would replace a whole one.
    pub async fn read(aws: &impl Billing, share: f64, now: Timestamp) -> Result<Self, Box<dyn StdError + Send + Sync>> {
        let listings = futures::join!(aws.describe_reserved_instances(), aws.describe_savings_plans(&OPEN_STATES));
        if let (Err(first), Err(second)) = &listings
            && is_hidden(first)
            && is_hidden(second)
        {
            let needed = "ec2:DescribeReservedInstances, savingsplans:DescribeSavingsPlans and \
                          savingsplans:DescribeSavingsPlanRates, which the controller's policy does not grant";
            return Err(format!("{first}\n{second}\nUse credentials that allow {needed}").into());
        }
        let (scope, mut notes) = (Scope { region: aws.region(), share, now }, Notes::default());
        let mut found = Self { region: aws.region().to_owned(), ..Self::default() };

        let mut reserved = found.unless_hidden("Reserved Instances", listings.0)?;
        reserved.sort_by(|a, b| (&a.instance_type, a.end, &a.id).cmp(&(&b.instance_type, b.end, &b.id)));
        for each in reserved.iter().filter(|each| OPEN_STATES.contains(&each.state.as_str())) {
            let name = name(&each.instance_type, &each.id);
            found.reserved_instances.extend(notes.entry(&name, scope.reserved(&name, each)));
        }

        let mut plans = found.unless_hidden("Savings Plans", listings.1)?;
        plans.sort_by(|a, b| (&a.family, &a.end, &a.id).cmp(&(&b.family, &b.end, &b.id)));
        let mut usable = Vec::new();
        for each in &plans {
            let name = name(each.family.as_ref().unwrap_or(&each.kind), &each.id);
            if let Some(entry) = notes.entry(&name, scope.plan(&name, each)) {
                if !["", "USD"].contains(&each.currency.as_str()) {
                    notes.add("the amounts of", &name, format!("are in {}, as prices must be too", each.currency));
                }
                usable.push((each.id.clone(), entry));
            }
        }
        let reads =
            usable.into_iter().map(|(id, entry)| async move { Ok::<_, Error>((entry, rates(aws, &id).await?)) });
        let reads: Vec<_> = reads.collect();
        for (mut entry, rates) in stream::iter(reads).buffered(PLANS_AT_ONCE).try_collect::<Vec<_>>().await? {
            if let Err(why) = rates.and_then(|rates| scope.add_rates(&mut entry, &rates)) {
                entry.percent = Some(GUESSED_PERCENT);
                let rest = format!("is a low guess, so write the real one. The rates cannot be read: {why}");
                notes.add("the percent of", &entry.name, rest);
            }
            found.savings_plans.push(entry);
        }
        found.warnings.extend(notes.sentences());
        Ok(found)
    }

    pub fn is_empty(&self) -> bool {
        self.reserved_instances.is_empty() && self.savings_plans.is_empty()
    }

    fn unless_hidden<T>(&mut self, what: &str, listing: Result<Vec<T>, Error>) -> Result<Vec<T>, Error> {
        match listing {
            Err(error) if is_hidden(&error) => {
                self.warnings.push(format!("cannot see {what}, so the policy has none: {error}"));
                Ok(Vec::new())
            }
            listing => listing,
        }
    }
}

/// Whether these credentials will never get the listing.
fn is_hidden(error: &Error) -> bool {
    error.is_denied() || error.code == "Unsupported"
}

/// The inner error says why AWS will not give them.
async fn rates(aws: &impl Billing, plan: &str) -> Result<Result<Vec<api::PlanRate>, String>, Error> {
    // Unfiltered, a Compute Savings Plan has a rate for every type, platform and tenancy of every region.
    let filters: [(&str, &[&str]); 4] = [
        ("region", &[aws.region()]),
        ("productType", &["EC2"]),
        ("tenancy", &["shared"]),
        ("productDescription", &["Linux/UNIX", "Windows"]),
    ];
    match aws.describe_savings_plan_rates(plan, &filters).await {
        // The message is left out, since it differs for each plan.
        Err(error) if error.is_denied() || error.is_not_found() || error.code == "ValidationException" => {
            Ok(Err(format!("{} failed: {}", error.action, error.code)))
        }
        rates => rates.map(Ok),
    }
}

/// Such as `m6i-1a2b3c4d`. The start of an ID is enough to find it in AWS's console.
fn name(what: &str, id: &str) -> String {
    format!("{}-{}", what.to_lowercase(), id.chars().take(8).collect::<String>())
}

/// The names of commitments, by the words that come before and after them. A large account gets few warnings so.
#[derive(Default)]
struct Notes(BTreeMap<(&'static str, String), Vec<String>>);

impl Notes {
    fn add(&mut self, before: &'static str, name: &str, after: String) {
        self.0.entry((before, after)).or_default().push(name.to_owned());
    }

    fn entry<T>(&mut self, name: &str, entry: Result<T, String>) -> Option<T> {
        entry.map_err(|why| self.add("left out", name, format!("({why})"))).ok()
    }

    fn sentences(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|((before, after), names)| {
            let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
            format!("{before} {}{more} {after}", names[..names.len().min(NAMED)].join(", "))
        })
    }
}
