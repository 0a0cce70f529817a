/// The end of a message about a wrong name: "; did you mean `x`?", or nothing if there are no candidates.
pub fn did_you_mean<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> String {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &S| strsim::normalized_damerau_levenshtein(&wrong, &name.as_ref().to_lowercase());
    let scored = candidates.into_iter().map(|name| (likeness(&name), name));
    let nearest = scored.reduce(|best, next| if next.0 > best.0 { next } else { best });
    nearest.map_or(String::new(), |(_, name)| format!("; did you mean `{}`?", surgec_ir::Text::from(name.as_ref())))
}
