//! Walking the arguments beside their schema, to mend keys and types at every depth.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::sent::quoted;
use super::shape::{OtherKeys, SchemaShape, Shapes};
use super::{keys, types};
use crate::json::{self, Fields};
use crate::registry::Tool;
use crate::{limits, text};

/// Schemas and keys that are read for one call.
const STEPS: usize = 4_000_000;
/// What comparing the spellings of two keys costs.
const STEPS_PER_COMPARISON: usize = 20;

pub(super) struct Repairer<'a> {
    tool: &'a Tool,
    pub shapes: Shapes<'a>,
    /// Repairs with a second reading are made too.
    only_reads: bool,
    /// A key that the schema neither names nor invites passes, unless it looks meant for a parameter.
    passes_other_keys: bool,
    converts: bool,
    path: String,
    /// JSON pointers to what was changed.
    pub repairs: Vec<String>,
}

impl<'a> Repairer<'a> {
    pub fn new(tool: &'a Tool, root: &'a Value, only_reads: bool, from_signature: bool) -> Self {
        Self {
            tool,
            shapes: Shapes::new(root),
            only_reads,
            // A model that has seen only a signature can only have guessed a key that is not in it.
            passes_other_keys: only_reads && !from_signature,
            converts: false,
            path: String::new(),
            repairs: Vec::new(),
        }
    }

    /// Respells keys. An open schema admits a misspelt one, so valid arguments need this too.
    pub fn mend_keys(&mut self, arguments: &mut Value) -> Result<(), String> {
        self.visit(vec![self.shapes.root], arguments, 0)
    }

    /// Also converts what the schema does not admit.
    pub fn mend_types(&mut self, arguments: &mut Value) -> Result<(), String> {
        self.converts = true;
        self.mend_keys(arguments)
    }

    /// `schemas` are all that may describe `value`. One that admits it is enough to leave it alone.
    fn visit(&mut self, schemas: Vec<&'a Value>, value: &mut Value, depth: usize) -> Result<(), String> {
        if schemas.is_empty() || depth > limits::DEPTH || !self.is_worth_visiting(value) {
            return Ok(());
        }
        let shape = self.shapes.of(schemas);
        if self.converts {
            self.charge(shape.choices.len() / 16)?;
            // A list is made of a lone item only once, though a schema may ask for lists within lists.
            let is_listed_already =
                |converted: &Value| converted.get(0) == Some(value) && self.path.ends_with("/0");
            let converted = types::convert(&mut self.shapes, &shape, value, self.only_reads);
            if let Some(converted) = converted.filter(|converted| !is_listed_already(converted)) {
                // Values from many strings must not add up past the limits before the whole is measured.
                self.charge(2 * json::weight(&converted))?;
                *value = converted;
                self.note();
            }
        }
        match value {
            Value::Object(_) if !shape.admits(value) => Ok(()),
            Value::Object(object) => self.visit_object(&shape, object, depth),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    if self.is_worth_visiting(item) {
                        self.charge(shape.branches.len())?;
                        self.within(&index.to_string(), |this| {
                            this.visit(shape.of_item(index), item, depth + 1)
                        })?;
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn visit_object(
        &mut self,
        shape: &SchemaShape<'a>,
        object: &mut Map<String, Value>,
        depth: usize,
    ) -> Result<(), String> {
        let unnamed = object.keys().filter(|key| !shape.names(key)).count();
        if unnamed > 0 && shape.other_keys != OtherKeys::Expected {
            self.charge(
                unnamed.min(keys::COMPARED + shape.keys.len()) * shape.keys.len() * STEPS_PER_COMPARISON,
            )?;
            let respelt = keys::respell(shape, object, self.passes_other_keys);
            let respelt = respelt.map_err(|fault| self.locate(&fault))?;
            respelt.into_iter().for_each(|key| self.within(key, Self::note));
        }
        let mut left_out = HashSet::new();
        for (key, value) in &mut *object {
            if !self.is_worth_visiting(value) {
                continue;
            }
            self.charge(shape.branches.len())?;
            let schemas = shape.of_property(key);
            if self.converts
                && types::is_unwanted_null(&self.shapes.of(schemas.clone()), value)
                && shape.is_optional(key)
            {
                self.ensure_null_means_absent(key, &schemas)?;
                self.within(key, Self::note);
                left_out.insert(key.clone());
            } else {
                self.within(key, |this| this.visit(schemas, value, depth + 1))?;
            }
        }
        object.retain(|key, _| !left_out.contains(key));
        Ok(())
    }

    /// Null may mean "clear this" or "no limit", or stand for a value that the model failed to find.
    fn ensure_null_means_absent(&mut self, key: &str, schemas: &[&Value]) -> Result<(), String> {
        let own = schemas.iter().filter_map(|schema| schema.text("description"));
        let in_prose = self.tool.description().lines().filter(|line| line.contains(key));
        let mut descriptions = own.chain(in_prose);
        self.charge(
            (self.tool.description().len() + descriptions.clone().map(str::len).sum::<usize>()) / 16,
        )?;
        if self.only_reads && !descriptions.any(types::gives_null_a_meaning) {
            return Ok(());
        }
        let advice = "Give it a value, or leave it out if the call is meant to run without it";
        Err(self.locate(&format!("{} cannot be null. {advice}.", quoted(key))))
    }

    fn is_worth_visiting(&self, value: &Value) -> bool {
        self.converts || value.is_object() || value.is_array()
    }

    fn within<T>(&mut self, key: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.path.len();
        self.path.extend(["/", &json::pointer_step(key)]);
        let result = work(self);
        self.path.truncate(length);
        result
    }

    fn note(&mut self) {
        self.repairs.push(self.path.clone());
    }

    fn charge(&mut self, steps: usize) -> Result<(), String> {
        // A repair keeps a copy of its path, so a long path counts too.
        self.shapes.steps = self.shapes.steps.saturating_add(steps + self.path.len() / 32);
        if self.shapes.steps > STEPS { Err(super::TOO_MUCH_WORK.into()) } else { Ok(()) }
    }

    fn locate(&self, fault: &str) -> String {
        match self.path.as_str() {
            "" => fault.to_owned(),
            path => format!("at {}: {fault}", text::inline(&text::excerpt(path, 200))),
        }
    }
}
