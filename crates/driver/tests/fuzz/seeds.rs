//! The models that are mutated. Each is read when it is first drawn.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use surgec_frontend_onnx::is_text_path;

use crate::wire::{Kind, Message};

pub(crate) struct Seeds(Vec<(PathBuf, OnceCell<Option<Message>>)>);

impl Seeds {
    pub(crate) fn find() -> Self {
        let own = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/filetests");
        let (mut folders, mut files) =
            (vec![PathBuf::from(std::env::var_os("FUZZ_MODELS").unwrap_or(own.into()))], vec![]);
        while let Some(folder) = folders.pop() {
            for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if is_text_path(&path) || path.extension().is_some_and(|extension| extension == "onnx") {
                    files.push(path);
                }
            }
        }
        files.sort();
        Self(files.into_iter().map(|path| (path, OnceCell::new())).collect())
    }

    pub(crate) fn model(&self, rng: &mut Rng) -> &Message {
        self.draw(rng, |(path, model)| model.get_or_init(|| Message::decode(Kind::Model, &encoded(path)?)).as_ref())
    }

    pub(crate) fn text(&self, rng: &mut Rng) -> String {
        self.draw(rng, |(path, _)| match is_text_path(path) {
            true => std::fs::read_to_string(path).ok(),
            false => surgec_backend_onnx::to_text(&surgec_frontend_onnx::load(path).ok()?).ok(),
        })
    }

    fn draw<'a, T>(&'a self, rng: &mut Rng, read: impl Fn(&'a (PathBuf, OnceCell<Option<Message>>)) -> Option<T>) -> T {
        (0..100).find_map(|_| read(rng.choice(&self.0)?)).expect("there is no readable model to mutate")
    }
}

fn encoded(path: &Path) -> Option<Vec<u8>> {
    match is_text_path(path) {
        true => surgec_backend_onnx::to_bytes(&surgec_frontend_onnx::load(path).ok()?).ok(),
        false => std::fs::read(path).ok(),
    }
}
