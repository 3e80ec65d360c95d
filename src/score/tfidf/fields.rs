//! What is read of a tool, and how much each part counts.

use serde_json::Value;

use crate::registry::{Tool, schema};
use crate::text;

/// How much of a server's description is read, since it is indexed with each of the server's tools.
const SERVER_BYTES: usize = 1_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::score) enum TextField {
    Name,
    Title,
    Server,
    /// The server's description, and the sentences that most of its tools repeat.
    Background,
    /// The first sentence that is the tool's own, and the host's summary.
    Opening,
    Description,
    ParameterName,
    ParameterText,
    Choice,
    Output,
    Example,
    /// One learned request.
    Request,
    /// All the requests that a tool served.
    Requests,
}

pub(super) const FIELDS: usize = TextField::Requests as usize + 1;

impl TextField {
    /// What one mention counts in a field of `words` words. The longer the field, the less, so
    /// that a description gains little by listing keywords.
    pub(super) fn weight(self, words: f32) -> f32 {
        // The weight in a short field, and the length at which it has halved.
        let (weight, halved_at) = match self {
            Self::Name => (2.5, 6.0),
            Self::Title => (1.5, 6.0),
            Self::Server => (3.0, 6.0),
            Self::Background => (1.2, 30.0),
            Self::Opening => (2.0, 12.0),
            Self::Description => (1.0, 20.0),
            Self::ParameterName => (0.8, 12.0),
            Self::ParameterText => (0.9, 40.0),
            Self::Choice | Self::Output => (0.6, 20.0),
            Self::Example => (1.5, 60.0),
            Self::Request => (3.0, 10.0),
            Self::Requests => (1.5, 200.0),
        };
        weight / (1.0 + words / halved_at)
    }
}

/// The texts of a tool, given its description's own and shared sentences, and its schemas.
pub(super) fn texts<'a>(
    tool: &'a Tool,
    server_description: &'a str,
    (own, shared): (Vec<&'a str>, Vec<&'a str>),
    input: &'a Value,
    output: Option<&'a Value>,
) -> Vec<(TextField, &'a str)> {
    let mut texts = vec![
        (TextField::Name, tool.id().name()),
        (TextField::Title, tool.title()),
        (TextField::Server, tool.id().server()),
        (TextField::Background, text::head(server_description, SERVER_BYTES)),
    ];
    let openings = own.first().copied().into_iter().chain(tool.host_summary());
    texts.extend(openings.map(|text| (TextField::Opening, text)));
    texts.extend(own.iter().skip(1).map(|sentence| (TextField::Description, *sentence)));
    texts.extend(shared.iter().map(|sentence| (TextField::Background, *sentence)));
    texts.extend(tool.examples().iter().map(|example| (TextField::Example, example.as_str())));
    parameters(input, &mut |field, text| texts.push((field, text)));
    if let Some(output) = output {
        parameters(output, &mut |_, text| texts.push((TextField::Output, text)));
    }
    texts
}

/// The order of a tool's texts has no effect on its document.
fn parameters<'a>(root: &'a Value, read: &mut impl FnMut(TextField, &'a str)) {
    for (key, value) in schema::reachable(root).into_iter().filter_map(Value::as_object).flatten() {
        match (key.as_str(), value) {
            ("properties", Value::Object(named)) => {
                named.keys().for_each(|name| read(TextField::ParameterName, name))
            }
            ("description", Value::String(description)) => read(TextField::ParameterText, description),
            ("const", Value::String(choice)) => read(TextField::Choice, choice),
            ("enum", Value::Array(choices)) => {
                choices.iter().filter_map(Value::as_str).for_each(|choice| read(TextField::Choice, choice));
            }
            _ => {}
        }
    }
}
