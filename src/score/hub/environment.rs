//! The settings that `huggingface_hub` takes from the environment, read as it reads them.

use std::path::PathBuf;
use std::{env, fs};

pub(super) struct Environment {
    pub endpoint: Option<String>,
    /// Hugging Face's folder, unless the user has no home.
    pub home: Option<PathBuf>,
    pub login: Login,
    pub offline: bool,
}

/// Where the user's token is.
#[derive(Clone, Default)]
pub(super) struct Login {
    given: Option<String>,
    /// What `hf auth login` writes.
    file: Option<PathBuf>,
}

impl Login {
    pub fn token(&self) -> Option<String> {
        let token = self.given.clone().or_else(|| fs::read_to_string(self.file.as_ref()?).ok())?;
        Some(token.trim().to_owned()).filter(|token| !token.is_empty())
    }
}

impl Environment {
    pub fn read(raw: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name: &str| Some(raw(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        let path = |name| expand(&variable(name)?, variable);
        let caches = || path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
        let login = Login {
            given: variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")),
            file: path("HF_TOKEN_PATH").or_else(|| Some(home.as_ref()?.join("token"))),
        };
        let withholds_token = variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(is_on);
        Self {
            endpoint: variable("HF_ENDPOINT"),
            home,
            login: if withholds_token { Login::default() } else { login },
            offline: variable("HF_HUB_OFFLINE")
                .or_else(|| variable("TRANSFORMERS_OFFLINE"))
                .is_some_and(is_on),
        }
    }
}

/// Expands a leading `~`, `$NAME` and `${NAME}`, which no shell has done for a value from a `.env` file or a service's settings.
fn expand(path: &str, variable: impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
    let mut parts = path.split('$');
    let mut expanded = parts.next()?.to_owned();
    for part in parts {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let braced = part.strip_prefix('{').and_then(|part| part.split_once('}'));
        let (name, rest) =
            braced.unwrap_or(part.split_at(part.find(|c| !is_in_name(c)).unwrap_or(part.len())));
        expanded += &variable(name).map_or_else(|| format!("${part}"), |value| value + rest);
    }
    let path = PathBuf::from(expanded);
    match path.strip_prefix("~") {
        Ok(inside) => Some(env::home_dir()?.join(inside)),
        Err(_) => Some(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Environment {
        Environment::read(|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn a_folder_may_hold_a_tilde_and_variables() {
        let home = |value| read(&[("HF_HOME", value), ("DATA", "/data")]).home.unwrap();
        assert_eq!(home("~/models"), env::home_dir().unwrap().join("models"));
        assert_eq!(home("$DATA/a${DATA}b/$UNSET/~"), PathBuf::from("/data/a/datab/$UNSET/~"));
        assert_eq!(
            read(&[("XDG_CACHE_HOME", "~/c")]).home,
            env::home_dir().map(|home| home.join("c/huggingface"))
        );
    }

    #[test]
    fn the_token_of_a_login_counts_after_the_variables() {
        let folder = env::temp_dir().join(format!("tool-attention-login-{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("token"), "saved\r\n").unwrap();
        let token = |extra| read(&[("HF_HOME", folder.to_str().unwrap()), extra]).login.token();
        assert_eq!(token(("HF_TOKEN", "")).as_deref(), Some("saved"));
        assert_eq!(token(("HF_TOKEN", "given")).as_deref(), Some("given"));
        assert_eq!(token(("HUGGING_FACE_HUB_TOKEN", "older")).as_deref(), Some("older"));
        assert_eq!(token(("HF_TOKEN_PATH", "$HF_HOME/absent")), None);
        assert_eq!(token(("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")), None);
        fs::remove_dir_all(folder).unwrap();
    }
}
