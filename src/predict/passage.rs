//! What a sentence does in a dialogue: agree, decline, ask or offer.
//!
//! The word lists only sharpen things. In a language that they lack, question marks and brevity remain.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::traits::weighed;
use crate::text::bounded::bound;
use crate::text::english;
use crate::text::verbs::Action;
use crate::text::words::{self, Kind};

/// How many words at the start of a message can agree, decline or ask.
const FIRST_WORDS: usize = 3;
/// No word's edges show in these scripts. Each phrase stands before those that it holds.
#[rustfmt::skip]
const UNSPACED_THANKS: [&str; 12] = [
    "ありがとうございました", "ありがとうございます", "ありがとう", "감사합니다", "감사해요", "고맙습니다", "고마워요", "고마워",
    "谢谢你", "谢谢", "謝謝", "多谢",
];

/// A bounded text and its words.
#[derive(Default)]
pub(super) struct Passage {
    pub text: String,
    words: Vec<String>,
    stems: BTreeSet<String>,
    /// How many words say something about a subject.
    pub content: f32,
    /// The same, less the words that come with thanks.
    subject: f32,
    /// What its verbs ask for, in order.
    pub actions: Vec<Action>,
}

impl Passage {
    pub fn new(text: &str) -> Self {
        let text = &*bound(text);
        let mut passage = Self { text: text.into(), ..Self::default() };
        let spaced = UNSPACED_THANKS.iter().filter(|thanks| text.contains(**thanks));
        let text = spaced.fold(Cow::from(text), |text, thanks| text.replace(thanks, " thanks ").into());
        words::each(&text, |word, kind| {
            let content = match kind {
                _ if is_assent(word) || is_closing(word) => 0.0,
                Kind::Content if english::is_vague(word) => 0.5,
                Kind::Content => 1.0,
                Kind::Pair => 0.5,
                Kind::Filler | Kind::Joined | Kind::Character => 0.0,
            };
            passage.content += content;
            passage.subject += if comes_with_thanks(word) { 0.0 } else { content };
            let stem = words::stem(word);
            passage.actions.extend(Action::of_request(&stem).and_then(weighed));
            passage.stems.insert(stem.into_owned());
            passage.words.push(word.to_owned());
        });
        passage
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str)
    }

    pub fn has(&self, stem: &str) -> bool {
        self.stems.contains(stem)
    }

    /// 1 for a text without content, falling towards 0 as it says more.
    pub fn brevity(&self) -> f32 {
        1.0 / (1.0 + (self.content / 2.0).powi(2))
    }

    pub fn agrees(&self) -> bool {
        let is_go_ahead = |pair: [&str; 2]| {
            matches!(pair, ["do", "it" | "that" | "so"] | ["go", "ahead" | "on" | "for"] | ["please", "do"])
        };
        self.first_words().any(is_assent) || self.pairs().any(is_go_ahead)
    }

    /// Whether the text thanks, declines or takes leave, whatever else it does.
    pub fn winds_down(&self) -> bool {
        self.declines() || self.words.iter().any(|word| is_closing(word))
    }

    /// Whether the text does nothing but thank, decline or take leave.
    pub fn only_closes(&self) -> bool {
        self.winds_down() && self.subject < 1.0 && !self.has_question_mark() && !self.has_number()
    }

    pub fn declines(&self) -> bool {
        let negates = |word: &String| matches!(word.as_str(), "don" | "dont" | "not" | "never");
        self.first_words().any(is_refusal) || self.words.first().is_some_and(negates)
    }

    pub fn asks(&self) -> bool {
        let is_polite_order =
            self.pairs().any(|pair| matches!(pair, ["can" | "could" | "would", "you" | "u"]));
        let opens_question = self.words.first().is_some_and(|word| is_auxiliary(word));
        !is_polite_order && (self.has_question_mark() || opens_question || self.first_words().any(is_inquiry))
    }

    /// Whether an assistant that says this waits for a go-ahead or a detail.
    pub fn offers(&self) -> bool {
        let is_offer = |pair: [&str; 2]| {
            matches!(
                pair,
                ["i" | "we", "can" | "could" | "ll" | "will"]
                    | ["shall" | "should", "i" | "we"]
                    | ["want" | "like", "me"]
                    | ["if", "you"]
                    | ["let" | "tell" | "give", "me"]
            )
        };
        self.has_question_mark() || self.pairs().any(is_offer)
    }

    pub fn has_number(&self) -> bool {
        self.text.contains(char::is_numeric)
    }

    fn has_question_mark(&self) -> bool {
        self.text.contains(['?', '？', '؟'])
    }

    fn first_words(&self) -> impl Iterator<Item = &str> {
        self.words().take(FIRST_WORDS)
    }

    fn pairs(&self) -> impl Iterator<Item = [&str; 2]> {
        self.words().zip(self.words().skip(1)).map(Into::into)
    }
}

#[rustfmt::skip]
fn is_assent(word: &str) -> bool {
    matches!(word,
        "yes" | "yeah" | "yep" | "yup" | "ya" | "yea" | "sure" | "ok" | "okay" | "alright" | "fine"
        | "absolutely" | "definitely" | "proceed" | "confirm" | "confirmed" | "ahead"
        | "ja" | "oui" | "si" | "sim" | "да" | "はい" | "好" | "네" | "응")
}

#[rustfmt::skip]
fn is_refusal(word: &str) -> bool {
    matches!(word, "no" | "nope" | "nah" | "nevermind" | "nein" | "non" | "nao" | "нет")
}

#[rustfmt::skip]
fn is_closing(word: &str) -> bool {
    is_refusal(word) || matches!(word,
        "thanks" | "thank" | "thx" | "ty" | "cheers" | "bye" | "goodbye" | "danke" | "merci" | "gracias"
        | "grazie" | "obrigado" | "obrigada" | "спасибо" | "dank" | "bedankt" | "شكرا")
}

#[rustfmt::skip]
fn comes_with_thanks(word: &str) -> bool {
    matches!(word,
        "worked" | "works" | "needed" | "helped" | "helps" | "helpful" | "help" | "appreciated" | "now" | "good"
        | "mind" | "later" | "excellent" | "brilliant" | "amazing" | "wonderful"
        | "beaucoup" | "muchas" | "muito" | "mille" | "vielen" | "schon" | "большое")
}

#[rustfmt::skip]
fn is_inquiry(word: &str) -> bool {
    matches!(word,
        "what" | "whats" | "which" | "who" | "whos" | "where" | "wheres" | "when" | "why" | "how" | "hows"
        | "any" | "anything" | "anyone" | "show" | "list" | "find" | "see" | "check" | "look" | "read")
}

fn is_auxiliary(word: &str) -> bool {
    matches!(word, "is" | "are" | "was" | "were" | "did" | "does" | "has" | "have" | "am")
}
