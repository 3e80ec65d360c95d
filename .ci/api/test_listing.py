"""Show on a small crate that the listing loses a line at each kind of break, and none at a compatible change."""

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Collection
from pathlib import Path

from check import AS_JSON, main_paths
from listing import Listing

CRATE = """
pub mod shop {
    mod inner { #[derive(Clone)] pub struct Cart { items: Vec<u8> } }
    pub use inner::Cart;
    impl Cart { pub const fn count(&self, kind: u8) -> usize { 0 } }
    pub struct Price { pub cents: u32 }
    #[non_exhaustive] pub struct Order { pub cart: Cart }
    pub enum Size { Small, Large }
    #[non_exhaustive] pub enum Fault { Late, Lost }
    pub trait Till { fn open(&self); fn close(&self) {} }
    pub fn pay<T: Clone>(with: T) {}
}
pub use shop::Price;
"""
BREAKS = {
    "a removed function": ("pub fn pay", "fn pay"),
    "a removed re-export": ("pub use shop::Price;", ""),
    "a hidden item": ("pub fn pay", "#[doc(hidden)] pub fn pay"),
    "another parameter type": ("kind: u8", "kind: u16"),
    "another receiver": ("count(&self", "count(&mut self"),
    "a function that is no longer const": ("pub const fn", "pub fn"),
    "a tighter bound": ("T: Clone", "T: Clone + Send"),
    "a lost derive": ("#[derive(Clone)]", ""),
    "a lost auto trait": ("Vec<u8>", "std::rc::Rc<u8>"),
    "another field type": ("cents: u32", "cents: u64"),
    "a private field in an exhaustive struct": ("cents: u32", "cents: u32, tax: u32"),
    "a public field in an exhaustive struct": ("cents: u32", "cents: u32, pub tax: u32"),
    "a new variant in an exhaustive enum": ("Small, Large", "Small, Large, Huge"),
    "an enum that is no longer exhaustive": ("pub enum Size", "#[non_exhaustive] pub enum Size"),
    "another discriminant": ("Late, Lost", "Late, Wet, Lost"),
    "a new required method": ("fn open(&self);", "fn open(&self); fn lock(&self);"),
    "a lost default method": ("fn close(&self) {}", "fn close(&self);"),
    "a new supertrait": ("trait Till", "trait Till: Send"),
    "a trait that is no longer dyn-compatible": ("fn open(&self);", "fn open(&self); fn add<T>(&self) {}"),
}
COMPATIBLE = {
    "a move between private modules": ("inner", "elsewhere"),
    "a new, deeper re-export": ("pub use inner::Cart;", "pub use inner::Cart; pub mod all { pub use super::Cart; }"),
    "a renamed parameter": ("kind: u8", "sort: u8"),
    "a bound moved to a where clause": ("<T: Clone>(with: T)", "<T>(with: T) where T: Clone"),
    "a new field in a non-exhaustive struct": ("pub cart: Cart", "pub cart: Cart, pub paid: bool"),
    "a new last variant in a non-exhaustive enum": ("Late, Lost", "Late, Lost, Wet"),
    "a new default method": ("fn open(&self);", "fn open(&self); fn lock(&self) {}"),
}


def lines_of(source: str, known: Collection[str] = ()) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sample.rs").write_text(source)
        command = ["rustdoc", "sample.rs", "--edition", "2024", "--cap-lints", "allow", *AS_JSON]
        subprocess.run(command, cwd=folder, env=os.environ | {"RUSTC_BOOTSTRAP": "1"}, check=True)
        return Listing(json.loads(Path(folder, "doc", "sample.json").read_text()), known).lines()


class Changes(unittest.TestCase):
    def test_a_line_is_lost_exactly_when_a_change_can_break_a_program(self) -> None:
        released = lines_of(CRATE)
        for change, (old, new) in (BREAKS | COMPATIBLE).items():
            with self.subTest(change):
                self.assertIn(old, CRATE)
                lost = released - lines_of(CRATE.replace(old, new), main_paths(released))
                self.assertEqual(bool(lost), change in BREAKS, lost)


if __name__ == "__main__":
    unittest.main()
