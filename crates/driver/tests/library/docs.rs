//! Each block of code on the pages about extending surgec is an excerpt of a file that the tests compile or run.

use std::path::Path;

use crate::support::tests;

const PAGES: [&str; 2] = ["docs/surgery.md", "docs/writing-a-pass.md"];
const TESTED: [&str; 6] = [
    "examples/graphsurgeon",
    "examples/custom-pass/src",
    "examples/custom-pass/tests",
    "examples/custom-pass/tests/cases",
    "tests/filetests/rewrite",
    "tests/filetests/surgery",
];

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

tests! {
    fn code_is_an_excerpt_of_tested_code() {
        let (root, mut tested) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), String::new());
        for folder in TESTED {
            for entry in std::fs::read_dir(root.join(folder))? {
                let path = entry?.path();
                if path.is_file() {
                    tested += &squeezed(&std::fs::read_to_string(path)?);
                }
            }
        }
        for page in PAGES {
            let text = std::fs::read_to_string(root.join(page))?;
            let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
            let code: Vec<_> = blocks.filter(|(kind, _)| ["rust", "json", "onnx"].contains(&kind.trim())).collect();
            assert!(!code.is_empty(), "{page} has no code");
            code.iter().for_each(|(_, code)| assert!(tested.contains(&squeezed(code)), "{page} is alone with:\n{code}"));
        }
    }
}
