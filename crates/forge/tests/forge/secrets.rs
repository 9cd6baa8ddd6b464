//! What is taken out of an agent's text, and what must be left of it.

use rlctl_forge::{Redactor, Secrets, commit_message};

use crate::fixture::env;

#[test]
fn a_password_is_known_by_its_place() {
    // Label, text before the secret, the secret, text after it, and the redacted whole.
    let cases = [
        ("in a URL", "postgres://u:", "p/w", "@db.invalid/x", "postgres://[redacted]@db.invalid/x"),
        ("variable", "DB_PASSWORD=", "s3cr3t!x9zzzz", " next", "DB_PASSWORD=[redacted] next"),
        ("after a colon", "password: ", "hunter2hunter2", ".", "password: [redacted]."),
        ("with a dot", "token=", "abcd.efghijklmnop", "", "token=[redacted]"),
        ("with spaces", "SECRET_KEY = ", "x7Kq_9zzTT", "", "SECRET_KEY = [redacted]"),
        ("in a call", "token=f(password=", "hunter2hunter2", ")", "token=f(password=[redacted])"),
    ];
    for (label, before, secret, after, expected) in cases {
        assert_eq!(
            Redactor::default().redact(&[before, secret, after].concat()),
            expected,
            "{label}"
        );
    }
}

#[test]
fn ordinary_code_is_left_alone() {
    for code in [
        "token = lexer.next_token()",
        "f(token=lexer.next_token(), password=self.password, secret=args.secret)",
        "token=access_token",
        "token = sha256_digest",
        "token: Uint8Array, password: Option<String>, Token::Identifier2",
        "if token==expected1234",
        "password=$DB_PASSWORD token=${{secrets.X}}",
        "the token: refreshing it fails",
        "token: src/lexer.rs:120",
        "http://localhost:3000/@scope/name",
    ] {
        assert_eq!(Redactor::default().redact(code), code);
    }
}

#[test]
fn replace_in_removes_only_known_secrets() {
    let variables = [
        ("DB_PASS", "swordfish"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("KEY_FILE", "config/keys.json"),
        ("AUTH_BACKEND", "app.auth.ldap"),
    ];
    let dotenv = "export A_TOKEN='first-value' # why\nB_KEY = second-value # why\nPORT=12345678";
    let secrets = Secrets::default().variables(variables).dotenv(dotenv);
    assert_eq!(
        secrets.replace_in("Is swordfish. xfirst-value second-\u{200b}value"),
        "Is [redacted]. x[redacted] [redacted]"
    );
    let kept = "src/swordfish/a.rs swordfish.rs swordfish_id postgres config/keys.json \
                app.auth.ldap 12345678 /home/me/x token=abcdefgh1\r\n";
    assert_eq!(secrets.replace_in(kept), kept);
}

#[test]
fn a_commit_message_notifies_nobody_and_closes_nothing() {
    let redactor = Redactor::new(&env(&[("A_TOKEN", "plain-words")])).checkout("/srv/w".as_ref());
    let cases = [
        ("Drop plain-words from /srv/w/a.rs", "Drop [redacted] from ./a.rs"),
        ("Use `@property`\n\n@name, see", "Use `@ property`\n\n@ name, see"),
        ("Mend it\n\nCloses #12, fixes: a/b#3", "Mend it\n\nRefs #12, refs: a/b#3"),
        ("Implements issue #4; resolved GH-5", "Refs issue #4; refs GH-5"),
        ("FIXES https://forge.test/a/b/-/issues/6", "Refs https://forge.test/a/b/-/issues/6"),
    ];
    for (text, expected) in cases {
        assert_eq!(commit_message(text, &redactor), expected);
    }
    let natural = "fix: close 2 files\n\nFix UTF-8 in `a@b.test`, as in #7.";
    assert_eq!(commit_message(natural, &redactor), natural);
}
