//! Walking the arguments beside their schema, to mend keys and types at every depth.

use serde_json::{Map, Value};

use super::shape::{OtherKeys, Shape, Shapes};
use super::{keys, types};
use crate::{limits, text};

/// Schemas and keys that are read for one call.
const STEPS: usize = 4_000_000;
/// What comparing the spellings of two keys costs.
const STEPS_PER_COMPARISON: usize = 20;

pub(super) struct Repairer<'a> {
    root: &'a Value,
    pub shapes: Shapes<'a>,
    /// See [`keys::respell`].
    is_strict: bool,
    converts: bool,
    path: String,
    /// JSON pointers to what was changed.
    pub repairs: Vec<String>,
}

impl<'a> Repairer<'a> {
    pub fn new(root: &'a Value, is_strict: bool) -> Self {
        Self {
            root,
            shapes: Shapes::new(root),
            is_strict,
            converts: false,
            path: String::new(),
            repairs: Vec::new(),
        }
    }

    /// Respells keys. An open schema admits a misspelt one, so valid arguments need this too.
    pub fn mend_keys(&mut self, arguments: &mut Value) -> Result<(), String> {
        self.visit(vec![self.root], arguments, 0)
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
            if let Some(converted) =
                types::convert(&shape, value).filter(|converted| !is_listed_already(converted))
            {
                // Values from many strings must not add up past the limits before the whole is measured.
                self.charge(2 * crate::json::weight(&converted))?;
                *value = converted;
                self.repairs.push(self.path.clone());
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
        shape: &Shape<'a>,
        object: &mut Map<String, Value>,
        depth: usize,
    ) -> Result<(), String> {
        let unnamed = object.keys().filter(|key| !shape.names(key)).count();
        if unnamed > 0 && shape.other_keys != OtherKeys::Expected {
            self.charge(
                unnamed.min(keys::COMPARED + shape.keys.len()) * shape.keys.len() * STEPS_PER_COMPARISON,
            )?;
            let respelt =
                keys::respell(shape, object, self.is_strict).map_err(|fault| self.locate(&fault))?;
            respelt.into_iter().for_each(|key| self.within(key, Self::note));
        }
        let mut entries: Vec<_> =
            object.iter_mut().filter(|(_, value)| self.is_worth_visiting(value)).collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        let mut left_out = Vec::new();
        for (key, value) in entries {
            self.charge(shape.branches.len())?;
            let schemas = shape.of_property(key);
            if self.converts
                && types::is_unwanted_null(&self.shapes.of(schemas.clone()), value)
                && shape.is_optional(key)
            {
                self.within(key, Self::note);
                left_out.push(key.clone());
            } else {
                self.within(key, |this| this.visit(schemas, value, depth + 1))?;
            }
        }
        object.retain(|key, _| left_out.binary_search(key).is_err());
        Ok(())
    }

    fn is_worth_visiting(&self, value: &Value) -> bool {
        self.converts || value.is_object() || value.is_array()
    }

    fn within<T>(&mut self, key: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.path.len();
        self.path.extend(["/", &key.replace('~', "~0").replace('/', "~1")]);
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
