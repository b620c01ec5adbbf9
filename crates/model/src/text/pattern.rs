//! Patterns in the settings, in which `*` stands for anything.

pub fn matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = name.strip_prefix(parts.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty();
    };
    for part in parts {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

pub fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

/// Whether the words of `wanted` stand in the text, whole and in their order, in any case.
pub fn has_words(text: &str, wanted: &str) -> bool {
    let spaced = |text: &str| {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
        String::from_iter(words.map(|it| format!(" {}", it.to_lowercase()))) + " "
    };
    spaced(wanted) != " " && spaced(text).contains(&spaced(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_anything_and_the_rest_is_exact() {
        assert!(matches("master", "master") && !matches("master", "master-old"));
        assert!(matches("for-*", "for-next") && matches("*/v*-fix", "mm/v2-fix"));
        assert!(!matches("a*a", "a"));
    }
}
