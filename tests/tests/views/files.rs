//! The files that the readers write, and those that they may show.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;

use stackpulse_tests::fail;
use stackpulse_tests::synthetic::{Mode, Spool};

use crate::scene::{Scene, succeed};

/// A script in which `$SP` is the program.
fn shell(scene: &Scene, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(scene.path(""));
    command.env("SP", scene.command("").get_program());
    command
}

fn text(scene: &Scene, name: &str) -> String {
    fs::read_to_string(scene.path(name)).unwrap()
}

#[test]
fn an_export_is_private_and_keeps_the_file_before_it() {
    let scene = Scene::shop();
    scene.add("other.spool", Spool::large(10, 100));
    for command in ["export", "diff stackpulse.spool other.spool"] {
        fs::write(scene.path("out.svg"), command).unwrap();
        scene.run(&format!("{command} -o out.svg"));
        assert_eq!(text(&scene, "out.svg.old"), command);
        assert!(text(&scene, "out.svg").contains("<svg"));
        assert_eq!(fs::metadata(scene.path("out.svg")).unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_failed_export_changes_nothing() {
    let scene = Scene::shop();
    fs::write(scene.path("out.html"), "before").unwrap();
    let message = fail(&mut shell(&scene, "ulimit -f 1; exec $SP export -o out.html"), 1);
    assert!(
        message.contains("cannot write out.html") && message.contains("free some"),
        "{message}"
    );
    assert_eq!(text(&scene, "out.html"), "before");
    assert_eq!(fs::read_dir(scene.path("")).unwrap().count(), 2);
}

#[test]
fn no_recording_makes_way_for_an_export_or_for_its_own_copy() {
    let scene = Scene::shop();
    let spool = fs::read(scene.path("stackpulse.spool")).unwrap();
    fs::write(scene.path("out.old"), &spool).unwrap();
    fs::write(scene.path("out"), "text").unwrap();
    scene.run("export --format folded -o out");
    assert_eq!(text(&scene, "out.old.1"), "text");
    scene.run("symbolize stackpulse.spool -o out");
    scene.run("symbolize out -o out");
    scene.run("symbolize out.old -o out");
    assert_eq!(fs::read(scene.path("out.old")).unwrap(), spool);
    assert!(scene.path("out.old.4").exists());
}

#[test]
fn a_descriptor_is_written_where_it_stands_and_a_link_is_not_followed() {
    let scene = Scene::shop();
    let script = "echo first >log; echo kept >target; ln -s target link.folded
        $SP export -f folded -o /dev/stdout >>log
        $SP export -f folded -o /dev/fd/5 5>>log
        $SP export -o link.folded";
    succeed(&mut shell(&scene, script));
    let folded = text(&scene, "link.folded");
    assert_eq!(text(&scene, "log"), format!("first\n{folded}{folded}"));
    assert_eq!(text(&scene, "target"), "kept\n");
}

#[test]
fn a_reader_that_runs_out_of_memory_says_so() {
    let scene = Scene::deep();
    let message = fail(&mut shell(&scene, "ulimit -d 5000; exec $SP report"), 1);
    assert!(message.contains("memory") && message.contains("ulimit -v"), "{message}");
}

#[test]
fn a_spool_cannot_have_any_file_shown() {
    let scene = Scene::shop();
    for name in ["secret.c", "work/.hidden/key.c", "work/passwords", "work/a.pem", "work/fine.c"] {
        fs::create_dir_all(scene.path(name).parent().unwrap()).unwrap();
        fs::write(scene.path(name), "contents\n").unwrap();
        let file = fs::File::open(scene.path(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    symlink("../secret.c", scene.path("work/link.c")).unwrap();
    symlink("a.pem", scene.path("work/pem.c")).unwrap();
    let is_shown = |path: &str, options: &str| {
        let mut spool = Spool::new(Mode::Cpu, 0);
        let thread = spool.thread(1, 1, "main");
        spool.run(thread, &format!("leak@{path}:1"), 1);
        scene.add("work/stackpulse.spool", spool);
        let script = format!("cd work; $SP report --source leak {options}");
        succeed(&mut shell(&scene, &script)).contains("contents")
    };
    let secret = scene.path("secret.c").display().to_string();
    for path in [&secret, "../secret.c", "link.c", "pem.c", ".hidden/key.c", "passwords", "a.pem"] {
        assert!(!is_shown(path, "") && !is_shown(path, "--source-dir ."), "{path}");
    }
    assert!(is_shown("fine.c", "") && is_shown(&secret, "--source-dir .."));
}
