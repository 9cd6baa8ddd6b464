use insta::assert_snapshot;
use rlctl_protocol::{Error, ErrorKind};

use super::scene::Scene;
use crate::ui::message::Message;

#[test]
fn the_list() {
    assert_snapshot!("empty", Scene::new(0, 80, 12).screen());
    assert_snapshot!("standard", Scene::new(7, 80, 24).screen());
    assert_snapshot!("wide", Scene::new(7, 160, 24).after("jjjjj"));
    assert_snapshot!("narrow", Scene::new(7, 50, 16).screen());
    assert_snapshot!("scrolled", Scene::new(7, 80, 12).after("jjjj"));
}

#[test]
fn the_tabs() {
    assert_snapshot!("summary", Scene::on(2).after("\n"));
    assert_snapshot!("findings", Scene::on(2).after("2\n"));
    assert_snapshot!("rounds", Scene::on(2).after("3\n"));
    assert_snapshot!("prompt_rounds", Scene::on(3).after("3"));
    assert_snapshot!("diff", Scene::on(2).after("2\n\n"));
    assert_snapshot!("log", Scene::on(3).after("5"));
}

#[test]
fn the_dialogs() {
    assert_snapshot!("help", Scene::on(2).after("?"));
    assert_snapshot!("confirmation", Scene::on(2).after("a"));
    assert_snapshot!("bad_caps", Scene::on(3).after("ex\n"));
}

#[test]
fn lost_contact() {
    let mut scene = Scene::on(3);
    scene.send(Message::Contact(false));
    assert_snapshot!("lost", scene.screen());

    scene.model.host = Some("me@box".into());
    let stopped = Error::new(ErrorKind::NoDaemon, "on me@box, the daemon was stopped");
    scene.send(Message::Unreachable(stopped.hint("run `rlctl daemon start`")));
    assert_snapshot!("stopped", scene.screen());
    scene.send(Message::Contact(true));
    assert!(!scene.screen().contains("stopped"));
}

#[test]
fn no_size_is_too_odd() {
    for (width, height) in [(1, 0), (1, 1), (39, 30), (40, 10), (151, 10), (152, 10), (300, 11)] {
        let mut scene = Scene::new(7, width, height);
        for key in "jjjjj2\nG g3 4]5[?.ex\n\x1ba".chars() {
            scene.press(&key.to_string());
            scene.screen();
        }
    }
}
