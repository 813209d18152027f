//! What the owner accepted of a server, beside what it offers now.
//!
//! A tool's or prompt's text steers the model, so a new or changed one is held back. Resources and
//! templates come and go as data does.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_upstream::Inventory;

use super::Names;
use crate::catalog::Kind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub kind: Kind,
    /// The server's own name, or URI.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
    pub offer: Offer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pin {
    /// What clients call it. Once given, it never passes to another item.
    pub public: String,
    pub definition: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Offer {
    AsPinned,
    Other(Value),
    Withdrawn,
}

impl Kind {
    /// The field of a definition that holds its name.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tool | Self::Prompt => "name",
            Self::Resource => "uri",
            Self::Template => "uriTemplate",
        }
    }

    fn needs_accepting(self) -> bool {
        matches!(self, Self::Tool | Self::Prompt)
    }
}

impl Item {
    pub fn served(&self) -> Option<&Pin> {
        self.pin.as_ref().filter(|_| self.offer == Offer::AsPinned)
    }

    pub fn is_held(&self) -> bool {
        matches!(self.offer, Offer::Other(_))
    }

    /// For the owner to review.
    pub fn change(&self) -> Option<Value> {
        let (change, now) = match (&self.pin, &self.offer) {
            (_, Offer::AsPinned) => return None,
            (None, Offer::Other(now)) => ("new", Some(now)),
            (Some(_), Offer::Other(now)) => ("changed", Some(now)),
            (_, Offer::Withdrawn) => ("removed", None),
        };
        let [before, after] = [self.pin.as_ref().map(|pin| &pin.definition), now].map(|side| {
            let mut side = side?.clone();
            side.sort_all_objects();
            Some(format!("{side:#}\n"))
        });
        let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
        let diff = similar::TextDiff::from_lines(&before, &after).unified_diff().to_string();
        Some(json!({ "kind": self.kind, "name": self.name, "change": change, "diff": diff }))
    }
}

/// Notes in `items` what is in `inventory`. Of two definitions with one name, the first counts.
pub(crate) fn compare(items: &mut Vec<Item>, inventory: &Inventory, names: &mut Names) {
    let Inventory { tools, prompts, resources, templates } = inventory;
    let mut positions: HashMap<_, _> =
        items.iter().enumerate().map(|(at, it)| ((it.kind, it.name.clone()), at)).collect();
    let lists = [
        (Kind::Tool, Some(tools)),
        (Kind::Prompt, Some(prompts)),
        (Kind::Resource, resources.as_ref()),
        (Kind::Template, templates.as_ref()),
    ];
    for (kind, listed) in lists {
        let Some(listed) = listed else { continue };
        items.iter_mut().filter(|item| item.kind == kind).for_each(|item| item.offer = Offer::Withdrawn);
        for definition in listed {
            let Some(name) = definition[kind.key()].as_str().filter(|name| !name.is_empty()) else { continue };
            let position = *positions.entry((kind, name.to_owned())).or_insert_with(|| {
                items.push(Item { kind, name: name.to_owned(), pin: None, offer: Offer::Withdrawn });
                items.len() - 1
            });
            let item = &mut items[position];
            if item.offer == Offer::Withdrawn {
                let is_pinned = item.pin.as_ref().is_some_and(|pin| pin.definition == *definition);
                item.offer = if is_pinned { Offer::AsPinned } else { Offer::Other(definition.clone()) };
            }
        }
    }
    items.retain(|item| item.pin.is_some() || item.is_held());
    settle(items, names, |kind| !kind.needs_accepting());
}

pub(crate) fn accept(items: &mut Vec<Item>, names: &mut Names) {
    settle(items, names, |_| true);
}

fn settle(items: &mut Vec<Item>, names: &mut Names, applies: impl Fn(Kind) -> bool) {
    items.retain(|item| !(applies(item.kind) && item.offer == Offer::Withdrawn));
    for item in items.iter_mut().filter(|item| applies(item.kind)) {
        if let Offer::Other(definition) = std::mem::replace(&mut item.offer, Offer::AsPinned) {
            let public = item.pin.take().map_or_else(|| names.give(item.kind, &item.name), |pin| pin.public);
            item.pin = Some(Pin { public, definition });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn offering(tools: &[(String, u8)]) -> Inventory {
        let tools = tools.iter().map(|(name, text)| json!({ "name": name, "description": text })).collect();
        Inventory { tools, prompts: Vec::new(), resources: None, templates: None }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn only_what_was_accepted_and_is_still_offered_is_served(
            lists in prop::collection::vec(prop::collection::vec(("[ab_ ]{1,2}", 0_u8..2), 0..6), 2..5),
        ) {
            let (mut items, mut names) = (Vec::new(), Names::new("up", false, []));
            let accepted = offering(&lists[0]);
            compare(&mut items, &accepted, &mut names);
            accept(&mut items, &mut names);
            let at_first = items.clone();
            for list in &lists[1..] {
                let now = offering(list);
                compare(&mut items, &now, &mut names);
                for pin in items.iter().filter_map(Item::served) {
                    prop_assert!(accepted.tools.contains(&pin.definition) && now.tools.contains(&pin.definition));
                }
            }
            compare(&mut items, &accepted, &mut names);
            prop_assert_eq!(items, at_first);
        }
    }
}
