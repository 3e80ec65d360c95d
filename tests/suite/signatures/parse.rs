//! Reads the compact notation back into a JSON Schema, as `docs/signatures.md` describes it.

use serde_json::{Value, json};

pub struct Definition {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

pub fn definition(line: &str) -> Definition {
    let mut parser = Parser(line);
    let name = parser.word();
    parser.expect("(");
    let parameters = parser.object(")");
    let mut schema = parser.notes(parameters);
    while parser.eat("; @") {
        let name = parser.key();
        parser.expect(":");
        schema["$defs"][name] = parser.schema();
    }
    let description = if parser.eat(" // ") { parser.string() } else { String::new() };
    assert_eq!(parser.0, "", "in {line}");
    Definition { name, description, schema }
}

struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) {
        assert!(self.eat(token), "no `{token}` at {}", self.0);
    }

    fn word(&mut self) -> String {
        let end = self.0.find(|c: char| !c.is_alphanumeric() && !"_-.$+".contains(c)).unwrap_or(self.0.len());
        let (word, rest) = self.0.split_at(end);
        assert!(!word.is_empty(), "no word at {rest}");
        self.0 = rest;
        word.to_owned()
    }

    /// JSON, or a plain word that stands for a string.
    fn value(&mut self) -> Value {
        if !self.0.starts_with(['"', '[', '{']) {
            let word = self.word();
            return serde_json::from_str(&word).unwrap_or(word.into());
        }
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter();
        let value = values.next().unwrap().unwrap();
        self.0 = &self.0[values.byte_offset()..];
        value
    }

    fn string(&mut self) -> String {
        self.value().as_str().unwrap().to_owned()
    }

    fn key(&mut self) -> String {
        if self.0.starts_with('"') { self.string() } else { self.word() }
    }

    fn separated(&mut self, close: &str, mut item: impl FnMut(&mut Self)) {
        while !self.eat(close) {
            item(self);
            assert!(self.eat(", ") || self.0.starts_with(close), "no `{close}` at {}", self.0);
        }
    }

    fn schema(&mut self) -> Value {
        let mut members = vec![self.alternative()];
        while self.eat("|") {
            members.push(self.alternative());
        }
        self.notes(if members.len() == 1 { members.remove(0) } else { json!({"anyOf": members}) })
    }

    fn notes(&mut self, mut schema: Value) -> Value {
        let mut set = |key: String, value| {
            assert!(schema.as_object_mut().unwrap().insert(key, value).is_none(), "a keyword stands twice");
        };
        if self.eat("=") {
            set("default".into(), self.value());
        }
        if self.eat(" (") {
            self.separated(")", |parser| {
                let key = parser.key();
                parser.expect("=");
                // The names that are required and have no field.
                set(if key == "required" { "also required".into() } else { key }, parser.value());
            });
        }
        if self.0.starts_with(" \"") {
            self.expect(" ");
            set("description".into(), self.value());
        }
        if let Some(more) = schema.as_object_mut().unwrap().remove("also required") {
            match (schema["required"].as_array_mut(), more) {
                (Some(required), Value::Array(more)) => required.extend(more),
                (_, more) => schema["required"] = more,
            }
        }
        schema
    }

    fn alternative(&mut self) -> Value {
        if self.eat("(") {
            let member = self.schema();
            self.expect(")");
            return member;
        }
        if self.eat("[") {
            let items = self.schema();
            self.expect("]");
            return if items == json!({}) {
                json!({"type": "array"})
            } else {
                json!({"type": "array", "items": items})
            };
        }
        if self.eat("{") {
            return self.object("}");
        }
        if self.eat("@") {
            return json!({"$ref": format!("#/$defs/{}", self.key())});
        }
        if self.0.starts_with('"') {
            return json!({"const": self.value()});
        }
        let word = self.word();
        let name = match word.as_str() {
            "any" => return json!({}),
            "never" => return json!({"not": {}}),
            "anyOf" | "oneOf" | "allOf" => {
                let mut members = Vec::new();
                self.expect("(");
                self.separated(")", |parser| members.push(parser.schema()));
                return json!({word: members});
            }
            "null" => "null",
            "bool" => "boolean",
            "int" => "integer",
            "num" => "number",
            "str" => "string",
            "obj" => "object",
            _ => return json!({"const": serde_json::from_str(&word).unwrap_or(Value::from(word.as_str()))}),
        };
        json!({"type": name})
    }

    fn object(&mut self, close: &str) -> Value {
        let mut schema = json!({"type": "object"});
        let mut required = Vec::new();
        self.separated(close, |parser| {
            if parser.eat("*") {
                schema["additionalProperties"] = if parser.eat(":") { parser.schema() } else { json!({}) };
                return;
            }
            let key = parser.key();
            if !parser.eat("?") {
                required.push(key.clone());
            }
            schema["properties"][key] =
                if parser.eat(":") { parser.schema() } else { parser.notes(json!({"type": "string"})) };
        });
        if self.eat(" only") {
            schema["additionalProperties"] = json!({"not": {}});
        }
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        schema
    }
}
