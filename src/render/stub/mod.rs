//! Tools as typed functions, for a model that writes a script instead of calling them one by one.

mod escape;
mod python;
mod types;
pub(crate) mod typescript;

use serde::{Deserialize, Serialize};

use crate::registry::Tool;

/// JavaScript's `Number.MAX_SAFE_INTEGER`.
pub(crate) const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// The language in which tools are shown to the model as functions.
///
/// ```
/// use serde_json::json;
/// use tool_attention::ToolRegistry;
/// use tool_attention::stub::Language;
///
/// let listing = json!([{
///     "name": "forecast",
///     "description": "Get the forecast.",
///     "inputSchema": {"properties": {"days": {"type": "integer", "maximum": 10}}, "required": ["days"]},
///     "outputSchema": {"type": "array", "items": {"type": "string"}},
/// }]);
/// let registry = ToolRegistry::builder().server("weather", &listing)?.build()?;
///
/// assert_eq!(
///     Language::TypeScript.stub(&registry.tools()[0]),
///     "/** Get the forecast. */\n\
///      declare function weather__forecast(args: {\n\
///      /** (maximum=10) */ days: integer\n\
///      }): Promise<string[]>;\n"
/// );
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Language {
    /// `async` functions with keyword arguments, for a host's own sandbox with Python 3.11 or later.
    Python,
    /// Declarations of functions that take one object. The model calls them from JavaScript.
    #[serde(rename = "typescript")]
    TypeScript,
}

impl Language {
    /// The name of the tool's function. It depends on the tool's id alone, and no other tool has it.
    ///
    /// It is the wire name, unless that has a hyphen. TypeScript then has `$` for each hyphen, and Python
    /// has underscores and a hash.
    pub fn identifier(self, tool: &Tool) -> String {
        match self {
            Self::Python => python::identifier(tool),
            Self::TypeScript => typescript::identifier(tool.wire_name()),
        }
    }

    /// The tool's function with its description and types, ending in a line break.
    ///
    /// Stubs can follow the [preamble](Self::preamble) in any order. What a type cannot say, such as a
    /// default or a pattern, is in the comments.
    pub fn stub(self, tool: &Tool) -> String {
        match self {
            Self::Python => python::stub(tool),
            Self::TypeScript => typescript::stub(tool),
        }
    }

    /// What the stubs need before them.
    ///
    /// Python's stubs await `_call_tool(wire_name, arguments)`, a global that the host's sandbox defines.
    /// It gets the arguments that the script passed, with their keys spelt as in the schema.
    pub fn preamble(self) -> &'static str {
        match self {
            Self::Python => include_str!("preamble.py"),
            Self::TypeScript => "type integer = number | bigint;\n",
        }
    }
}
