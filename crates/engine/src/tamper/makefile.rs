//! A minimal parser for Makefiles and justfiles, to find the rules and variables that a target
//! depends on.

use std::collections::BTreeMap;

use crate::text::pattern;

// Variables that list source files, which an ordinary fix may have to change.
pattern!(
    SOURCE_LIST_VARIABLE,
    r"^([A-Z]+_)*(SRCS?|SOURCES|OBJS?|OBJECTS|HDRS|HEADERS|(LD)?LIBS|LDFLAGS|DEPS|VERSION)$"
);

/// The text that defines each target and each variable. Recipe lines start with a tab.
#[derive(Default)]
pub(super) struct Makefile {
    rules: BTreeMap<String, String>,
    first: Option<String>,
}

impl Makefile {
    pub fn parse(text: &str, path: &str) -> Self {
        let indent: &[char] = if path.ends_with("ustfile") { &['\t', ' '] } else { &['\t'] };
        let mut makefile = Self::default();
        let mut names = Vec::new();
        let text = text.replace("\\\n", " ");
        for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
            let is_recipe = line.starts_with(indent);
            if !is_recipe {
                let (head, rest) = line.split_at(line.find([':', '=']).unwrap_or(0));
                names = head.trim_end_matches(['?', '+', '!']).split_whitespace().collect();
                names.retain(|name| !matches!(*name, "export" | "override"));
                if !rest.trim_start_matches(':').starts_with('=') && makefile.first.is_none() {
                    let target = names.iter().find(|name| !name.starts_with('.'));
                    makefile.first = target.map(|name| (*name).into());
                }
            }
            for name in &names {
                let rule = makefile.rules.entry((*name).into()).or_default();
                rule.extend([if is_recipe { "\t" } else { "" }, line.trim(), "\n"]);
            }
        }
        makefile
    }

    /// The definitions, by name, that running make with `args` may use.
    pub fn needed_for<'a>(&'a self, args: &[&'a str]) -> BTreeMap<&'a str, &'a str> {
        let mut names = args.to_vec();
        if !names.iter().any(|name| self.rules.contains_key(*name)) {
            names.extend(self.first.as_deref());
        }
        names.extend([".IGNORE", ".DEFAULT_GOAL", "SHELL", "MAKEFLAGS"]);
        let mut needed = BTreeMap::new();
        while let Some(name) = names.pop() {
            if let Some(rule) =
                self.rules.get(name).filter(|_| !SOURCE_LIST_VARIABLE.is_match(name))
                && needed.insert(name, rule.as_str()).is_none()
            {
                // Follows its prerequisites and variables. Any other word that matches a name does
                // no harm.
                names.extend(rule.split(|c: char| c.is_whitespace() || "$(){}:".contains(c)));
            }
        }
        needed
    }
}
