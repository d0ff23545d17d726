//! Functions of Java, JavaScript, PHP and Ruby, and their tiers.

use stackpulse_tests::synthetic::{Mode, Spool};

use crate::scene::{Scene, assert_lines};

fn shop() -> Scene {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread(1, 1, "main");
    let total = "i:[java]`com.shop.Cart.total@Cart.java:7";
    let inlined = " + java.util.List.get@List.java:3";
    spool.run(thread, &format!("main|{total}~1"), 10);
    spool.run(thread, &format!("main|{total}~4"), 40);
    spool.run(thread, &format!("main|{total}{inlined}~4"), 30);
    spool.run(thread, "main|e:execute_ex|i:[php]`Cart::total@/srv/Cart.php:2", 20);
    Scene::new(spool)
}

#[test]
fn a_function_is_one_row_in_all_tiers() {
    let rows = ["50.0% 80.0% 500 ms com.shop.Cart.total [java]"];
    assert_lines(&shop().run("report"), &rows);
    let rows = [
        "40.0% 70.0% 400 ms com.shop.Cart.total [java] optimized",
        "10.0% 10.0% 100 ms com.shop.Cart.total [java] interpreter",
        "20.0% 20.0% 200 ms Cart::total (Cart.php) [php] interpreted",
    ];
    assert_lines(&shop().run("report --by function,tier"), &rows);
}

#[test]
fn compiled_functions_count_for_their_packages_and_evaluated_ones_for_their_interpreter() {
    let json = shop().json("report --by library");
    let rows = json["rows"].as_array().unwrap().iter();
    let rows: Vec<_> = rows
        .map(|it| (it["name"].as_str().unwrap(), it["self"]["samples"].as_u64().unwrap()))
        .collect();
    assert_eq!(rows, [("com.shop", 50), ("java.util", 30), ("shop", 20)]);
}
