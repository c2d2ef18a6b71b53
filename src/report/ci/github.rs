use super::{Item, Mark};

/// One workflow command for each item that did not pass. No line holds anything else, so no text can start a command.
pub(super) fn annotations(items: &[Item]) -> String {
    let line = |item: &Item| {
        let level = match item.mark {
            Mark::Failure | Mark::Fault => "error",
            Mark::Warning => "warning",
            Mark::Note => "notice",
            Mark::Pass => return None,
        };
        let place = item
            .place
            .as_ref()
            .map(|(file, line)| format!("file={},line={line},", property(file.trim_start_matches("./"))));
        let title = property(&format!("{}: {}", item.group, item.name));
        Some(format!("::{level} {}title={title}::{}\n", place.unwrap_or_default(), message(&item.text)))
    };
    items.iter().filter_map(line).collect()
}

fn message(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A").replace(char::is_control, " ")
}

fn property(text: &str) -> String {
    message(text).replace(':', "%3A").replace(',', "%2C")
}
