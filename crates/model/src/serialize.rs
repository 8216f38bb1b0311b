//! How the model's values appear in a serialized decision.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::{Cause, InterruptionKind, KeepReason, Kind, MachineId, ObjectId, OfferingKey, Price, UnschedulableReason};

macro_rules! serialize_as {
    ($($type:ty => $value:expr,)+) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $value(self).serialize(serializer)
            }
        }
    )+};
}

serialize_as! {
    Cause => |cause: &Cause| cause.as_str(),
    InterruptionKind => |kind: &InterruptionKind| kind.metric_label(),
    Kind => |kind: &Kind| format!("{kind:?}"),
    MachineId => ToString::to_string,
    ObjectId => ToString::to_string,
    OfferingKey => ToString::to_string,
    Price => |price: &Price| price.per_hour(),
    UnschedulableReason => ToString::to_string,
}

/// The fields are those of `dovetail explain node`.
impl Serialize for KeepReason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("KeepReason", 5)?;
        fields.serialize_field("cause", self.cause())?;
        fields.serialize_field("reason", &self.to_string())?;
        fields.serialize_field("remedy", &self.remedy())?;
        fields.serialize_field("pod", &self.pod())?;
        fields.serialize_field("savingPerHour", &self.blocked_saving())?;
        fields.end()
    }
}
