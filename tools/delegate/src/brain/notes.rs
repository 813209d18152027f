//! Summaries and tags, and finding a file by them or by its text.

use std::cmp::Reverse;

use regex::{Regex, RegexBuilder};
use rusqlite::params;
use serde_json::{Value, json};
use superagent_core::{Result, ToolError, text};

use super::contents::CHUNK_BYTES;
use super::files::File;
use super::request::{Action, Request};
use super::store::Book;
use super::{given, page, required};
use crate::invalid;
use crate::runs::merged;

const CANDIDATE_TAG: &str = "memory-candidate";

impl File {
    /// What the request leaves out stays.
    pub fn annotate(&mut self, request: &Request) {
        if request.summary.is_some() {
            self.summary = given(&request.summary).map(str::to_owned);
        }
        if let Some(tags) = &request.tags {
            self.tags.clear();
            tags.iter().for_each(|tag| self.tag(tag.trim()));
        }
    }

    fn tag(&mut self, tag: &str) {
        if !tag.is_empty() && !self.tags.iter().any(|other| other.eq_ignore_ascii_case(tag)) {
            self.tags.push(tag.to_owned());
        }
    }
}

impl Book<'_> {
    pub fn annotate(&self, request: &Request) -> Result<Value> {
        let mut file = File { updated_at: self.now, ..self.requested_file(request)? };
        file.annotate(request);
        if request.action == Action::Nominate {
            required(&file.summary, "summary")?;
            file.tag(CANDIDATE_TAG);
        } else if request.summary.is_none() && request.tags.is_none() {
            return Err(invalid("This action needs `summary` or `tags`."));
        }
        let row = params![file.id, file.summary, json!(file.tags).to_string(), self.now];
        self.execute("UPDATE files SET summary = ?2, tags = ?3, updated_at = ?4 WHERE id = ?1", row)
            .map(|_| json!(file))
    }

    /// Files with more of the words in their path and notes come first, then the newer.
    pub fn search(&self, request: &Request) -> Result<Value> {
        let pattern =
            |word| RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build().map_err(ToolError::internal);
        let words: Vec<Regex> =
            required(&request.query, "query")?.split_whitespace().map(pattern).collect::<Result<_>>()?;
        let mut hits = Vec::new();
        for file in self.finished_files(self.session_if_named(&request.session_id)?.as_deref())? {
            let notes =
                format!("{} {} {}", file.file_path, given(&file.summary).unwrap_or_default(), file.tags.join(" "));
            let elsewhere: Vec<_> = words.iter().filter(|word| !word.is_match(&notes)).collect();
            let head = if elsewhere.is_empty() { Vec::new() } else { self.bytes(&file, 0, CHUNK_BYTES)? };
            let text = head.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            if let Some(places) = elsewhere.iter().map(|word| word.find(text)).collect::<Option<Vec<_>>>() {
                let excerpt = places
                    .first()
                    .map(|place| text::clip(&text[text.floor_char_boundary(place.start().saturating_sub(60))..], 240));
                hits.push((
                    (elsewhere.len(), Reverse(file.updated_at)),
                    merged([json!(file), json!({ "excerpt": excerpt })]),
                ));
            }
        }
        hits.sort_by_key(|(rank, _)| *rank);
        Ok(page("matches", &hits.into_iter().map(|(_, hit)| hit).collect::<Vec<_>>(), request.offset))
    }
}
