//! Nodes of Chrome's accessibility tree.

use serde::Deserialize;
use serde_json::Value;
use superagent_core::text::abridge;

use super::frames::NodeId;
use super::{quoted, tidy};

const NAME_BYTES: usize = 200;
const VALUE_BYTES: usize = 500;
/// The role of an element that has none but looks as if it takes clicks.
pub const CLICKABLE: &str = "clickable";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AxNode {
    pub node_id: String,
    pub ignored: bool,
    pub child_ids: Vec<String>,
    #[serde(rename = "backendDOMNodeId")]
    pub dom: Option<NodeId>,
    role: Wrapped,
    name: Wrapped,
    value: Wrapped,
    properties: Vec<Property>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Wrapped {
    value: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Property {
    name: String,
    value: Wrapped,
}

impl AxNode {
    pub fn role(&self) -> &str {
        if self.ignored { "none" } else { self.role.value.as_str().unwrap_or("none") }
    }

    pub fn text(&self) -> &str {
        self.name.value.as_str().unwrap_or_default()
    }

    pub fn name(&self) -> String {
        abridge(&tidy(self.text()), NAME_BYTES)
    }

    pub fn property(&self, name: &str) -> &Value {
        self.properties.iter().find(|property| property.name == name).map_or(&Value::Null, |found| &found.value.value)
    }

    pub fn is(&self, name: &str) -> bool {
        let value = self.property(name);
        *value == true || *value == "true"
    }

    /// The role that a snapshot shows, if the node is one to act on.
    pub fn control(&self) -> Option<&str> {
        match self.role() {
            role @ ("button" | "link" | "textbox" | "searchbox" | "checkbox" | "radio" | "switch" | "combobox"
            | "listbox" | "option" | "menuitem" | "menuitemcheckbox" | "menuitemradio" | "slider"
            | "spinbutton" | "tab" | "treeitem" | "doc-noteref" | "doc-backlink" | "doc-biblioref"
            | "doc-glossref") => Some(role),
            "DisclosureTriangle" | "DisclosureTriangleGrouped" | "PopUpButton" | "ToggleButton" => Some("button"),
            "Date" => Some("date"),
            "DateTime" => Some("datetime"),
            "InputTime" => Some("time"),
            "ColorWell" => Some("color"),
            "none" | "RootWebArea" | "Iframe" | "IframePresentational" | "dialog" | "alertdialog" => None,
            _ if !self.is("focusable") => None,
            _ if self.property("editable").is_string() => Some("textbox"),
            role @ ("gridcell" | "row" | "columnheader" | "separator" | "scrollbar") => Some(role),
            _ => None,
        }
    }

    /// Whether its children are only the browser's own parts of a field.
    pub fn is_field(&self) -> bool {
        *self.property("editable") == "plaintext" || matches!(self.role(), "Date" | "DateTime" | "InputTime")
    }

    pub fn value(&self) -> String {
        match &self.value.value {
            // Chrome gives a bullet for each character of a password, which would tell its length.
            Value::String(text) if !text.is_empty() && text.chars().all(|c| c == '•') => "••••".to_owned(),
            Value::String(text) => abridge(&tidy(text), VALUE_BYTES),
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }

    /// Its value and states, each after a space.
    pub fn details(&self) -> String {
        let value = self.value();
        let mut details = if value.is_empty() { value } else { format!(" value={}", quoted(&value)) };
        let flags = ["checked", "pressed", "selected", "expanded", "disabled", "readonly", "required", "focused"];
        let others = [
            ("mixed", *self.property("checked") == "mixed"),
            ("collapsed", *self.property("expanded") == false && self.role() != "combobox"),
            ("invalid", self.is("invalid")),
        ];
        for (state, _) in flags.map(|flag| (flag, self.is(flag))).into_iter().chain(others).filter(|(_, holds)| *holds)
        {
            details.push(' ');
            details.push_str(state);
        }
        details
    }
}
