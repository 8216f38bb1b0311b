//! Kubernetes' rules for the names of objects, and for the keys and values of labels.

pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-"))
}

pub fn is_label_key(text: &str) -> bool {
    text.split_once('/').map_or(is_name(text), |(domain, name)| is_subdomain(domain) && is_name(name))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_name(text)
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_word(text: &str, is_plain: fn(char) -> bool, joiners: &str) -> bool {
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|c| is_plain(c) || joiners.contains(c))
}
