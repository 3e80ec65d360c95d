//! Each library behind one interface, with its own defaults and the same facts about each tool.

use std::error::Error;
use std::path::Path;
use std::rc::Rc;

use ratel_ai_core::{EmbeddingModel, Origin, SearchMethod};
use serde_json::Value;
use tool_attention::score::{EmbeddingScorer, Hybrid, OnnxEmbedder, TfIdf};
use tool_attention::{Agent, Gate, ToolRegistry};

const K: usize = 10;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// Returns the ids of the ten best tools for a text.
pub type Engine = Box<dyn Fn(&str) -> Result<Vec<String>>>;

/// The catalogue as parsed JSON, from which every library starts.
pub struct Catalogue(Vec<(String, Value)>);

impl Catalogue {
    pub fn of(registry: &ToolRegistry) -> Self {
        let servers = registry.tools().chunk_by(|a, b| a.id().server() == b.id().server());
        let listing = |tools: &[tool_attention::Tool]| tools.iter().map(|tool| tool.definition()).collect();
        Self(servers.map(|tools| (tools[0].id().server().to_owned(), listing(tools))).collect())
    }

    fn registry(&self) -> Result<ToolRegistry> {
        let mut builder = ToolRegistry::builder();
        for (server, tools) in &self.0 {
            builder = builder.server(server, tools)?;
        }
        Ok(builder.build()?)
    }

    fn ratel_tools(&self) -> impl Iterator<Item = ratel_ai_core::Tool> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        self.0.iter().flat_map(move |(server, tools)| {
            tools.as_array().into_iter().flatten().map(move |tool| ratel_ai_core::Tool {
                id: format!("{server}/{}", text(&tool["name"])),
                name: format!("{server}__{}", text(&tool["name"])),
                description: text(&tool["description"]),
                experimental_searchable_description: None,
                input_schema: tool["inputSchema"].clone(),
                output_schema: tool["outputSchema"].clone(),
            })
        })
    }
}

fn ours(gate: Gate) -> Engine {
    let agent = Agent::new();
    Box::new(move |text| {
        Ok(gate.rank(&agent, text, K).iter().map(|(tool, _)| tool.id().to_string()).collect())
    })
}

pub fn tfidf(catalogue: &Catalogue) -> Result<Engine> {
    Ok(ours(Gate::new(catalogue.registry()?)))
}

/// Also returns the dense scorer, whose vectors [`embedding`] reuses.
pub fn hybrid(catalogue: &Catalogue, model: &Path) -> Result<(Engine, EmbeddingScorer)> {
    // Queries repeat here, and each must pay for its pass of the model.
    let dense = EmbeddingScorer::new(OnnxEmbedder::load(model)?).query_cache(0);
    let gate =
        Gate::builder(catalogue.registry()?).scorer(Hybrid::new(TfIdf::new(), dense.clone())).build()?;
    Ok((ours(gate), dense))
}

pub fn embedding(catalogue: &Catalogue, dense: EmbeddingScorer) -> Result<Engine> {
    Ok(ours(Gate::builder(catalogue.registry()?).scorer(dense).build()?))
}

/// The crate takes plain text, so it gets the name in words, the description, and the parameters with theirs.
pub fn bm25(catalogue: &Catalogue) -> Result<Engine> {
    let documents = catalogue.ratel_tools().map(|tool| {
        let mut text = format!("{} {}", spaced(&tool.name), tool.description);
        for (name, parameter) in tool.input_schema["properties"].as_object().into_iter().flatten() {
            text += &format!(" {} {}", spaced(name), parameter["description"].as_str().unwrap_or_default());
        }
        bm25::Document::new(tool.id, text)
    });
    let documents: Vec<_> = documents.collect();
    let engine =
        bm25::SearchEngineBuilder::<String>::with_documents(bm25::Language::English, documents).build();
    Ok(Box::new(move |text| Ok(engine.search(text, K).into_iter().map(|hit| hit.document.id).collect())))
}

pub fn ratel_registry(
    catalogue: &Catalogue,
    model: Option<&Path>,
) -> Result<Rc<ratel_ai_core::ToolRegistry>> {
    let mut registry = model.map_or_else(ratel_ai_core::ToolRegistry::new, |path| {
        let model =
            EmbeddingModel::Local { path: path.into(), query_prefix: None, doc_prefix: None, pooling: None };
        ratel_ai_core::ToolRegistry::with_embedding(model)
    });
    catalogue.ratel_tools().for_each(|tool| registry.register(tool));
    if model.is_some() {
        registry.build_embeddings()?;
    }
    // Its BM25 index is built by the first search, which belongs to indexing.
    registry.search("index", K);
    Ok(Rc::new(registry))
}

pub fn ratel(registry: Rc<ratel_ai_core::ToolRegistry>, method: SearchMethod) -> Engine {
    Box::new(move |text| {
        Ok(registry
            .search_with_method(text, K, Origin::Direct, method)?
            .into_iter()
            .map(|hit| hit.tool_id)
            .collect())
    })
}

fn spaced(identifier: &str) -> String {
    let mut words = String::new();
    for c in identifier.chars() {
        if c.is_uppercase() && words.ends_with(char::is_lowercase) {
            words.push(' ');
        }
        words.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    words
}
