//! Turns accessibility trees into rows, leaving out wrappers and text that a name already gives.

use std::collections::{HashMap, HashSet};

use superagent_core::text::clip;

use super::frames::NodeId;
use super::indexes::{Identity, Indexes};
use super::reading::{Clickable, Tree, Trees};
use super::tree::{AxNode, CLICKABLE};
use super::{Element, quoted, tidy};

const TEXT_BYTES: usize = 2_000;
const OPTIONS_SHOWN: usize = 25;
const MAX_DEPTH: usize = 12;

#[derive(Clone, Debug)]
pub struct Row {
    pub depth: usize,
    pub line: String,
    pub element: Option<Element>,
}

pub fn rows(trees: &Trees, indexes: &mut Indexes) -> Vec<Row> {
    let mut outline = Outline { trees, indexes, rows: Vec::new(), text: String::new(), depth: 0, last: Last::Other };
    outline.frame(&trees.top);
    outline.rows
}

struct Outline<'a> {
    trees: &'a Trees,
    indexes: &'a mut Indexes,
    rows: Vec<Row>,
    /// Inline text that has no row yet.
    text: String,
    depth: usize,
    last: Last,
}

/// The latest row. A label comes just before or just after what it names.
enum Last {
    Text(String),
    Named(String),
    Other,
}

/// What the walk knows from a node's ancestors.
#[derive(Clone, Default)]
struct Context {
    /// Text that a row above has shown.
    said: std::rc::Rc<str>,
    in_table_row: bool,
}

enum Step<'a> {
    Enter(&'a AxNode, Context),
    EndBlock,
    EndWord,
    /// With the number of rows before it, if the group is to be dropped when empty.
    EndGroup(Option<usize>),
}

type ById<'a> = HashMap<&'a str, &'a AxNode>;

impl Outline<'_> {
    fn frame(&mut self, tree: &Tree) {
        let mut unvisited: ById = tree.nodes.iter().skip(1).map(|node| (node.node_id.as_str(), node)).collect();
        // Chrome leaves a plain `<span>` out of the tree, so its text stands in for it.
        let mut clickables: HashMap<NodeId, &Clickable> = HashMap::new();
        clickables.extend(tree.clickables.iter().filter_map(|clickable| Some((clickable.1?, clickable))));
        clickables.extend(tree.clickables.iter().map(|clickable| (clickable.0, clickable)));
        let mut listed = HashSet::new();

        // A page can nest deeper than the stack would allow a recursion to go.
        let mut steps: Vec<_> =
            tree.nodes.first().map(|root| Step::Enter(root, Context::default())).into_iter().collect();
        while let Some(step) = steps.pop() {
            match step {
                Step::EndBlock => self.flush(),
                Step::EndWord => self.text.push(' '),
                Step::EndGroup(start) => self.end_group(start),
                Step::Enter(node, mut context) => {
                    if let Some((id, _, caption)) = node.dom.and_then(|id| clickables.get(&id))
                        && !node.ignored
                        && listed.insert(*id)
                        && node.control().is_none()
                    {
                        context.said = tidy(caption).into();
                        self.control(tree, *id, CLICKABLE, tidy(caption), "");
                    }
                    let options = options(node, &mut unvisited);
                    steps.extend(self.enter(tree, node, &options, &mut context));
                    if !node.is_field() && node.role() != "StaticText" {
                        let children = node.child_ids.iter().rev().filter_map(|id| unvisited.remove(id.as_str()));
                        steps.extend(children.map(|child| Step::Enter(child, context.clone())));
                    }
                }
            }
        }
        for (id, _, caption) in tree.clickables.iter().filter(|(id, text, _)| text.is_none() && !listed.contains(id)) {
            self.control(tree, *id, CLICKABLE, tidy(caption), "");
        }
        self.flush();
    }

    /// Writes what stands for the node itself, and gives the step that follows its children.
    fn enter(&mut self, tree: &Tree, node: &AxNode, options: &str, context: &mut Context) -> Option<Step<'static>> {
        if let (Some(role), Some(id)) = (node.control(), node.dom) {
            context.said = format!("{} {}", node.name(), node.value()).into();
            self.control(tree, id, role, node.name(), &(node.details() + options));
            return Some(Step::EndWord);
        }
        if let Some(inner) = node.dom.and_then(|id| self.trees.inner.get(&(tree.document.clone(), id)))
            && !node.ignored
        {
            let end = self.group("iframe", &node.name(), true);
            self.frame(inner);
            return Some(end);
        }
        match node.role() {
            "StaticText" => {
                let text = tidy(node.text());
                if text.is_empty() || !context.said.contains(&text) {
                    self.text.push_str(node.text());
                }
                None
            }
            "LineBreak" => Some(Step::EndWord),
            "ListMarker" | "strong" | "emphasis" | "code" | "mark" | "time" | "subscript" | "superscript" | "Abbr" => {
                None
            }
            "heading" => {
                context.said = node.name().into();
                self.named(&format!("h{}", node.property("level").as_u64().unwrap_or(2)), &node.name(), "");
                Some(Step::EndBlock)
            }
            "image" if context.said.contains(&node.name()) => None,
            role @ ("image" | "Canvas" | "Video" | "Audio" | "progressbar" | "meter") => {
                self.named(&role.to_lowercase(), &node.name(), &node.details());
                Some(Step::EndBlock)
            }
            "Iframe" => {
                self.named("iframe", &node.name(), " unread");
                None
            }
            "row" | "LayoutTableRow" => {
                self.flush();
                context.in_table_row = node.role() == "row";
                Some(Step::EndBlock)
            }
            "cell" | "gridcell" | "columnheader" | "rowheader" => {
                if !self.text.trim().is_empty() {
                    self.text.push_str(" | ");
                }
                None
            }
            role @ ("dialog" | "alertdialog") => Some(self.group(role, &node.name(), false)),
            role @ ("navigation" | "main" | "banner" | "contentinfo" | "complementary" | "search" | "alert"
            | "table" | "grid" | "menu" | "menubar" | "tablist" | "tree" | "deletion") => {
                Some(self.group(role, &node.name(), true))
            }
            role @ ("form" | "group" | "radiogroup" | "region" | "tabpanel" | "toolbar") if !node.text().is_empty() => {
                Some(self.group(role, &node.name(), true))
            }
            _ if context.in_table_row => Some(Step::EndWord),
            _ => {
                self.flush();
                Some(Step::EndBlock)
            }
        }
    }

    fn control(&mut self, tree: &Tree, node: NodeId, role: &str, name: String, details: &str) {
        let identity = Identity { document: tree.document.clone(), node, role: role.to_owned(), name: name.clone() };
        let index = self.indexes.number(identity);
        self.named(&format!("[{index}] {role}"), &name, details);
        if let Some(row) = self.rows.last_mut() {
            row.element = Some(Element { index, role: role.to_owned(), name });
        }
    }

    fn group(&mut self, role: &str, name: &str, needs_content: bool) -> Step<'static> {
        self.named(role, name, "");
        self.depth += 1;
        Step::EndGroup(needs_content.then(|| self.rows.len() - 1))
    }

    fn end_group(&mut self, start: Option<usize>) {
        self.flush();
        self.depth -= 1;
        if start.is_some_and(|start| start + 1 == self.rows.len()) {
            self.rows.pop();
        }
        self.last = Last::Other;
    }

    fn named(&mut self, head: &str, name: &str, details: &str) {
        self.flush();
        if matches!(&self.last, Last::Text(text) if text == name) {
            self.rows.pop();
        }
        self.push(if name.is_empty() {
            format!("{head}{details}")
        } else {
            format!("{head} {}{details}", quoted(name))
        });
        self.last = Last::Named(name.to_owned());
    }

    fn flush(&mut self) {
        if self.text.is_empty() {
            return;
        }
        let text = tidy(&std::mem::take(&mut self.text));
        let mut rest = text.trim_end_matches(" |");
        if matches!(&self.last, Last::Named(name) if name == rest) {
            self.last = Last::Other;
            return;
        }
        while !rest.is_empty() {
            let piece = clip(rest, TEXT_BYTES);
            self.push(quoted(piece));
            self.last = Last::Text(piece.to_owned());
            rest = &rest[piece.len()..];
        }
    }

    fn push(&mut self, line: String) {
        self.rows.push(Row { depth: self.depth.min(MAX_DEPTH), line, element: None });
    }
}

/// Takes the options of a drop-down `<select>` out of the walk. They can't be clicked, so they need no index.
fn options(node: &AxNode, unvisited: &mut ById) -> String {
    if node.role() != "combobox" {
        return String::new();
    }
    let is_popup = |id: &&String| unvisited.get(id.as_str()).is_some_and(|child| child.role() == "MenuListPopup");
    let mut ahead: Vec<&String> = node.child_ids.iter().filter(is_popup).collect();
    let mut names = Vec::new();
    while let Some(id) = ahead.pop() {
        match unvisited.remove(id.as_str()) {
            Some(child) if matches!(child.role(), "option" | "MenuListOption") => {
                names.push(quoted(&child.name()) + if child.is("disabled") { "(disabled)" } else { "" });
            }
            Some(child) => ahead.extend(child.child_ids.iter().rev()),
            None => {}
        }
    }
    match names.len() {
        0 => String::new(),
        1..=OPTIONS_SHOWN => format!(" options={}", names.join(",")),
        count => format!(" options={} and {} more", names[..OPTIONS_SHOWN].join(","), count - OPTIONS_SHOWN),
    }
}
