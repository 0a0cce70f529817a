use serde_json::Value;

/// Checks the `version` of a JSON file. That comes before all else, since a newer file may have any keys.
pub fn check_version(found: &Value, known: u64) -> Result<(), String> {
    match found.as_u64() {
        Some(version) if version == known => Ok(()),
        Some(version) if version > known => {
            Err(format!("this surgec reads version {known}, not {version}: the file needs a newer surgec"))
        }
        _ => Err(format!("`version` must be the number {known}")),
    }
}
