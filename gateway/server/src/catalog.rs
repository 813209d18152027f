//! Everything that a caller can ask for by name: tools, resources and prompts.

use std::sync::OnceLock;

use superagent_core::{Code, Effect, PREFIX, Result, Standing, gate, text};

use crate::search::{Document, Index};
use crate::{Exposure, Gateway, chains, controls, mcp, owner, registry};

pub(crate) type Entry = superagent_core::Entry<Gateway>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Kind {
    Tool,
    Resource,
    Prompt,
}

pub(crate) struct Catalog {
    tools: Vec<Entry>,
    resources: Vec<Entry>,
    prompts: Vec<Entry>,
    /// Of `tools`, by position. Built at the first search.
    index: OnceLock<Index>,
}

impl Catalog {
    pub fn new() -> Self {
        Self {
            tools: [
                controls::tools(),
                superagent_workspace::tools(),
                registry::tools(),
                chains::tools(),
                owner::tools(),
            ]
            .into_iter()
            .flatten()
            .collect(),
            resources: mcp::resources(),
            prompts: mcp::prompts(),
            index: OnceLock::new(),
        }
    }

    pub fn all(&self, kind: Kind) -> &[Entry] {
        match kind {
            Kind::Tool => &self.tools,
            Kind::Resource => &self.resources,
            Kind::Prompt => &self.prompts,
        }
    }

    /// What the caller's scope and the mode allow.
    pub fn admitted<'c>(&'c self, kind: Kind, standing: &Standing) -> impl Iterator<Item = &'c Entry> {
        self.all(kind).iter().filter(|entry| gate::admit(standing, &entry.spec).is_ok())
    }

    pub fn listed<'c>(&'c self, standing: &Standing, exposure: Exposure) -> impl Iterator<Item = &'c Entry> {
        self.admitted(Kind::Tool, standing).filter(move |entry| exposure == Exposure::Full || entry.spec.listed)
    }

    /// Finds by name, whatever the gate will say. The prefix may be left out.
    pub fn find(&self, kind: Kind, name: &str, standing: &Standing) -> Result<&Entry> {
        let short = |name| str::strip_prefix(name, PREFIX).unwrap_or(name);
        self.all(kind).iter().find(|entry| short(entry.spec.name) == short(name)).ok_or_else(|| {
            let nearest = text::nearest(short(name), self.admitted(kind, standing).map(|entry| short(entry.spec.name)));
            let nearest = self.all(kind).iter().map(|entry| entry.spec.name).find(|name| Some(short(name)) == nearest);
            let advice = if kind == Kind::Tool { " superagent_tool_search finds tools by what they do." } else { "" };
            Code::UnknownTool.because(format!(
                "There is no {kind} {}.{}{advice}",
                text::quote(name),
                text::suggestion(nearest)
            ))
        })
    }

    /// The best of the admitted tools, controls aside. With no query, the first ones.
    pub fn search(&self, standing: &Standing, query: &str, limit: usize) -> Vec<&Entry> {
        let ranked = if query.trim().is_empty() {
            (0..self.tools.len()).collect()
        } else {
            self.index.get_or_init(|| Index::new(self.tools.iter().map(document))).rank(query)
        };
        let shown =
            |entry: &&Entry| !controls::is_control(entry.spec.name) && gate::admit(standing, &entry.spec).is_ok();
        let mut hits: Vec<_> = ranked.into_iter().map(|position| &self.tools[position]).filter(shown).collect();
        // The owner has verbs for their own tools, and searches to see what a client would find.
        hits.sort_by_key(|entry| entry.spec.effect == Effect::Owner);
        hits.truncate(limit);
        hits
    }
}

fn document(entry: &Entry) -> Document {
    let spec = &entry.spec;
    let arguments = entry.schema().get("properties").and_then(|properties| properties.as_object());
    let arguments: Vec<_> =
        arguments.into_iter().flat_map(|properties| properties.keys().map(String::as_str)).collect();
    Document {
        name: spec.name.trim_start_matches(PREFIX).to_owned(),
        description: format!("{} {}", spec.summary(), spec.keywords),
        detail: format!("{} {}", spec.description.trim_start_matches(spec.summary()), arguments.join(" ")),
    }
}
