//! Between Rust's types and the three that columns have: null, integer and text.

pub(crate) use rusqlite::types::Value;
use superagent_core::{Allowances, Capabilities, ProjectId, ProjectKind, Remotes, Scope, Service};

use crate::{ApprovalState, ChainNode, ConnectionKind, Decision, Error, Result, Settings};

pub(crate) trait ToValue {
    fn to_value(&self) -> Value;
}

pub(crate) trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

/// A row whose columns are taken in order.
#[derive(Default)]
pub(crate) struct Row {
    values: std::vec::IntoIter<Value>,
    taken: usize,
}

impl Row {
    pub fn new(values: Vec<Value>) -> Self {
        Self { values: values.into_iter(), taken: 0 }
    }

    pub fn into_values(self) -> Vec<Value> {
        self.values.collect()
    }

    pub fn take<T: FromValue>(&mut self) -> Result<T> {
        self.taken += 1;
        self.values.next().and_then(T::from_value).ok_or(Error::Unreadable(self.taken))
    }
}

/// Types that are stored as the text that they display and parse.
macro_rules! as_text {
    ($($kind:ty),*) => {$(
        impl ToValue for $kind {
            fn to_value(&self) -> Value {
                Value::Text(self.to_string())
            }
        }

        impl FromValue for $kind {
            fn from_value(value: Value) -> Option<Self> {
                if let Value::Text(text) = value { text.parse().ok() } else { None }
            }
        }
    )*};
}

as_text!(String, ApprovalState, Capabilities, ConnectionKind, Decision, ProjectId, ProjectKind, Scope, Service);

impl ToValue for str {
    fn to_value(&self) -> Value {
        Value::Text(self.to_owned())
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

impl ToValue for i64 {
    fn to_value(&self) -> Value {
        Value::Integer(*self)
    }
}

impl FromValue for i64 {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Integer(integer) = value { Some(integer) } else { None }
    }
}

impl ToValue for bool {
    fn to_value(&self) -> Value {
        Value::Integer((*self).into())
    }
}

impl FromValue for bool {
    fn from_value(value: Value) -> Option<Self> {
        i64::from_value(value).map(|flag| flag != 0)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}

/// Types that are stored as JSON.
macro_rules! as_json {
    ($($kind:ty),*) => {$(
        impl ToValue for $kind {
            fn to_value(&self) -> Value {
                serde_json::to_string(self).map_or(Value::Null, Value::Text)
            }
        }

        impl FromValue for $kind {
            fn from_value(value: Value) -> Option<Self> {
                serde_json::from_str(&String::from_value(value)?).ok()
            }
        }
    )*};
}

as_json!(Vec<String>, Vec<i64>, Vec<u16>, Vec<ChainNode>, Allowances, Remotes, Settings);
