//! What a tool returns.

use serde_json::{Value, json};

use crate::{Code, Object};

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    /// A JSON object, sent both as text and as structured content.
    Record(Value),
    /// Text for the model. Models don't see `meta`, so whatever they need is in the text too.
    Content { text: String, meta: Object, images: Vec<Image> },
    /// An upstream's whole result.
    Relayed(Value),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Content { text: text.into(), meta: Object::new(), images: Vec::new() }
    }

    /// Adds a field: to a record itself, or to the machine fields beside content.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        if let Self::Content { meta: fields, .. } | Self::Record(Value::Object(fields)) = &mut self {
            fields.insert(key.to_owned(), value.into());
        }
        self
    }

    /// Adds images, which follow the text of content.
    #[must_use]
    pub fn with_images(mut self, added: Vec<Image>) -> Self {
        if let Self::Content { images, .. } = &mut self {
            images.extend(added);
        }
        self
    }

    /// Notes a part of the call that was refused while the rest went through.
    #[must_use]
    pub fn with_refusals<'a>(self, refused: impl IntoIterator<Item = (&'a str, Code)>) -> Self {
        let refused: Vec<_> =
            refused.into_iter().map(|(subject, code)| json!({ "subject": subject, "code": code })).collect();
        if refused.is_empty() { self } else { self.with("refused", refused) }
    }

    pub fn refusals(&self) -> impl Iterator<Item = (&str, Code)> {
        let refused =
            if let Self::Content { meta, .. } = self { meta.get("refused").and_then(Value::as_array) } else { None };
        refused
            .into_iter()
            .flatten()
            .filter_map(|it| Some((it["subject"].as_str()?, it["code"].as_str()?.parse().ok()?)))
    }

    pub fn into_text(self) -> String {
        match self {
            Self::Record(record) | Self::Relayed(record) => record.to_string(),
            Self::Content { text, .. } => text,
        }
    }
}

impl From<Value> for Output {
    fn from(record: Value) -> Self {
        Self::Record(record)
    }
}
