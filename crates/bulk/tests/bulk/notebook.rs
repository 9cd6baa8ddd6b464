use rlctl_bulk::Bulk;

use crate::{details, edit, summarize_edit};

const NOTEBOOK: &str = r#"{
 "cells": [
  {
   "cell_type": "code",
   "execution_count": 1,
   "metadata": {},
   "outputs": [{"output_type": "display_data", "data": {"image/png": "OUTPUT"}}],
   "source": [
    "load()\n",
    "plot()"
   ]
  },
  {
   "attachments": {"a.png": {"image/png": "ATTACHED"}},
   "cell_type": "markdown",
   "source": "Some words"
  }
 ],
 "metadata": {"kernelspec": {"name": "python3"}},
 "nbformat": 4
}
"#;

/// The details for an edit to the notebook, after which it was run again.
fn after_running(from: &str, to: &str) -> Option<String> {
    let new = edit(NOTEBOOK, from, to).replace("OUTPUT", "OUTPUT2");
    let summary = summarize_edit("a.ipynb", NOTEBOOK, &new)?;
    assert_eq!(summary.bulk, Bulk::NotebookOutputs);
    Some(details(&summary).to_owned())
}

#[test]
fn a_new_notebook_shows_all_but_its_outputs_with_the_files_line_numbers() {
    let expected = r#"@@
+    4 cell: "code"
+    9 | load()
+   10 | plot()
+   15 cell: "markdown"
+   14 cell attachment: a.png
+   16 | Some words
+   19 notebook metadata.kernelspec: {"name":"python3"}
+   20 notebook nbformat: 4
"#;
    for text in [NOTEBOOK.to_owned(), format!("\u{feff}{}", NOTEBOOK.replace('\n', "\r\n"))] {
        assert_eq!(details(&summarize_edit("a.ipynb", "", &text).unwrap()), expected);
    }
}

#[test]
fn whatever_affects_what_runs_is_shown() {
    let long_line = "x".repeat(5000);
    let table = [
        ("plot()", "send()", "-      | plot()\n+   10 | send()\n"),
        ("plot()", &long_line, &long_line),
        ("plot()", r"# note\rsend()", r"| # note\rsend()"),
        (r"load()\n", "load()#", "| load()#plot()\n"),
        ("markdown", "code", "+   15 cell: \"code\"\n"),
        ("\"metadata\": {}", "\"metadata\": {\"tags\": [\"skip\"]}", "metadata.tags: [\"skip\"]"),
        ("\"metadata\": {}", "\"unknown\": \"run()\"", "cell unknown: \"run()\""),
        ("\"execution_count\": 1", "\"execution_count\": \"run()\"", "run()"),
        ("python3", "bash", "bash"),
        ("image/png\": \"OUTPUT", "text/html\": \"<SCRIPT>", "holds JavaScript"),
        ("image/png\": \"OUTPUT", "application/javascript\": \"", "holds JavaScript"),
    ];
    for (from, to, shown) in table {
        let details = after_running(from, to).unwrap();
        assert!(details.contains(shown) && !details.contains("OUTPUT"), "{to}: {details}");
    }
}

#[test]
fn a_notebook_is_bulk_only_if_something_is_left_out() {
    for (from, to) in [("OUTPUT", "other"), ("ATTACHED", "other"), ("count\": 1", "count\": 2")] {
        let summary = summarize_edit("a.ipynb", NOTEBOOK, &edit(NOTEBOOK, from, to)).unwrap();
        assert_eq!(details(&summary), "Nothing else changed.\n");
    }
    let edited = edit(NOTEBOOK, "plot()", "send()");
    assert_eq!(summarize_edit("a.ipynb", NOTEBOOK, &edited), None);
}

#[test]
fn a_notebook_on_one_line_is_bulk_even_if_its_outputs_are_unchanged() {
    let edited = edit(NOTEBOOK, "plot()", "send()");
    let [old, new] = [NOTEBOOK, &edited].map(|text| text.replace('\n', ""));
    let on_one_line = summarize_edit("a.ipynb", &old, &new).unwrap();
    assert!(details(&on_one_line).contains("+    1 | send()\n"));
}

#[test]
fn anything_else_is_shown_whole() {
    let too_many_lines = r"x\n".repeat(10_001);
    let table = [
        ("\"nbformat\": 4", "\"nbformat\": 3"),
        ("\"cells\"", "\"worksheets\""),
        ("\"output_type\"", "\"code\""),
        ("\"Some words\"", "[1]"),
        ("4\n}\n", "4\n}\nrun()"),
        ("Some words", &too_many_lines),
    ];
    for (from, to) in table {
        assert_eq!(after_running(from, to), None, "{from}");
    }
    assert_eq!(summarize_edit("a.ipynb", "run()", NOTEBOOK), None);
    assert_eq!(summarize_edit("a.json", "", NOTEBOOK), None);
}
