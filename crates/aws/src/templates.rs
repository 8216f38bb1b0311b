//! Making and deleting launch templates. A template is named after its content, so equal claims share one.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::api::{Aws, Error, Template, TemplateRequest};
use crate::fault::optional;
use crate::guarded::Guarded;
use crate::{Ec2, garbage, tags};

/// Longer than any launch is retried, and long enough that a run of batches makes each template once.
const IDLE: SignedDuration = SignedDuration::from_mins(10);

pub(crate) const NAME_IN_USE: &str = "InvalidLaunchTemplateName.AlreadyExistsException";

/// By template name. An entry is locked while its template is made or deleted.
#[derive(Debug, Default)]
pub(crate) struct Templates(Guarded<BTreeMap<String, Arc<tokio::sync::Mutex<Use>>>>);

#[derive(Debug)]
struct Use {
    exists: bool,
    /// Of the template that this process last made under the name.
    id: Option<String>,
    /// When the template was last used or, if this process has not used it, first seen.
    last: Timestamp,
}

impl Templates {
    fn entry(&self, name: &str, now: Timestamp) -> Arc<tokio::sync::Mutex<Use>> {
        self.0
            .lock()
            .entry(name.into())
            .or_insert_with(|| Arc::new(Use { exists: false, id: None, last: now }.into()))
            .clone()
    }

    fn drop_idle(&self, now: Timestamp) {
        let is_idle = |entry: &tokio::sync::Mutex<Use>| entry.try_lock().is_ok_and(|usage| usage.last + IDLE <= now);
        self.0.lock().retain(|_, entry| Arc::strong_count(entry) > 1 || !is_idle(entry));
    }
}

impl<A: Aws> Ec2<A> {
    pub(crate) async fn ensure_template(&self, request: &TemplateRequest) -> Result<(), Error> {
        let entry = self.templates.entry(&request.name, self.now());
        let mut usage = entry.lock().await;
        usage.last = self.now();
        if !usage.exists {
            let made = match self.aws.create_launch_template(request).await {
                Err(error) if error.code == NAME_IN_USE => self.replace_template(request, error, &mut usage).await?,
                made => Some(made?),
            };
            if let Some(template) = made {
                tracing::debug!(name = template.name, id = template.id, "created a launch template");
                usage.id = Some(template.id);
            }
            usage.exists = true;
        }
        Ok(())
    }

    /// Anyone could have made a template of this name, and Karpenter's policy does not allow reading its content. So it
    /// is made again, unless this process made it.
    async fn replace_template(
        &self,
        request: &TemplateRequest,
        in_use: Error,
        usage: &mut Use,
    ) -> Result<Option<Template>, Error> {
        match self.our_templates().await?.into_iter().find(|each| each.name == request.name) {
            Some(found) if usage.id.as_ref() == Some(&found.id) => Ok(None),
            Some(found) => {
                self.delete_template(&found, usage).await?;
                self.aws.create_launch_template(request).await.map(Some)
            }
            // It is too new to be listed, or it is not ours to delete.
            None => Err(in_use),
        }
    }

    /// Forgets a template that EC2 did not find. Whether it is gone or only new, making it again does no harm.
    pub(crate) async fn forget_template(&self, name: &str) {
        self.templates.entry(name, self.now()).lock().await.exists = false;
    }

    pub(crate) async fn delete_idle_templates(&self) -> Result<(), Error> {
        let now = self.now();
        let mut outcome = Ok(());
        for template in self.our_templates().await? {
            let entry = self.templates.entry(&template.name, now);
            let mut usage = entry.lock().await;
            if usage.last + IDLE <= now {
                outcome = outcome.and(self.delete_template(&template, &mut usage).await);
            }
        }
        self.templates.drop_idle(now);
        outcome
    }

    pub(crate) async fn delete_templates_of(&self, class: &str) -> Result<(), Error> {
        for template in self.our_templates().await? {
            if tags::has(&template.tags, tags::CLASS, class) {
                let entry = self.templates.entry(&template.name, self.now());
                self.delete_template(&template, &mut *entry.lock().await).await?;
            }
        }
        Ok(())
    }

    /// Deletes by ID each template that this process has made, whether or not EC2 lists it yet.
    pub(crate) async fn delete_templates_made_here(&self) -> Result<(), Error> {
        let entries: Vec<_> = self.templates.0.lock().values().cloned().collect();
        let mut outcome = Ok(());
        for entry in entries {
            let mut usage = entry.lock().await;
            if let Some(id) = usage.id.take() {
                outcome = outcome.and(self.delete_template(&Template { id, ..Template::default() }, &mut usage).await);
            }
        }
        outcome
    }

    pub(crate) async fn our_templates(&self) -> Result<Vec<Template>, Error> {
        let cluster = &self.settings.cluster_name;
        let mut templates = self.aws.describe_launch_templates(&[tags::filter(tags::CLUSTER, cluster)]).await?;
        templates.retain(|template| garbage::is_our_template(template, cluster));
        Ok(templates)
    }

    async fn delete_template(&self, template: &Template, usage: &mut Use) -> Result<(), Error> {
        // This comes before the call, which may take effect and yet fail or be dropped.
        usage.exists = false;
        optional(self.aws.delete_launch_template(&template.id).await)?;
        tracing::debug!(name = template.name, id = template.id, "deleted a launch template");
        Ok(())
    }
}
