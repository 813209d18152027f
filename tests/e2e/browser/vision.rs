//! `chrome_vision` and `setup vision`. With `VISION_SHOTS=FOLDER`, the pictures are kept there to be looked at.

mod model;

use std::fs;

use image::RgbImage;
use serde_json::{Value, json};

use super::Rig;
use crate::assert_contains;
use crate::support::{Client, Reply};

const SHOP: &str = r#"<!doctype html><body style="margin:0;height:2000px;font:16px sans-serif">
<style>body > * { position: absolute; box-sizing: border-box; height: 32px } button { width: 100px }</style>
<script>devicePixelRatio = 7; hits = []; onclick = event => hits.push(event.target.id)</script>
<input id=mail aria-label="Email address" style="left:40px;top:40px;width:200px">
<button id=save style="left:40px;top:100px">Save</button>
<button id=all style="left:140px;top:100px">Save all</button>
<button id=first style="left:40px;top:160px">Delete</button>
<button id=second style="left:40px;top:192px">Delete</button>
<a id=help href=#top style="left:300px;top:0">Help</a>
<button id=far style="left:200px;top:1100px;background:#ff0;border:0" onclick="this.style.background='#000'">Far</button>"#;

const CANVAS: &str = r#"<!doctype html><body style="margin:0;height:2000px">
<canvas id=board width=600 height=800 onclick="hits.push([event.offsetX, event.offsetY])"></canvas>
<button style="position:fixed;left:20px;top:30px">Menu</button>
<script>hits = []; pen = board.getContext('2d'); pen.fillStyle = 'red';
put = (x, y) => { pen.clearRect(0, 0, 600, 800); pen.fillRect(x - 50, y - 30, 100, 60) }; put(400, 300)</script>"#;

fn vision(rig: &Rig, command: &str, payload: Value) -> Reply {
    rig.client.call("chrome_vision", json!({ "command": command, "payload": payload }))
}

fn perceive(rig: &Rig) -> Reply {
    let seen = vision(rig, "perceive_page", json!({}));
    seen.text();
    seen
}

#[track_caller]
fn run(rig: &Rig, script: &str) -> String {
    rig.cdp("evaluate", json!({ "expression": script })).text()
}

fn screen(rig: &Rig, scale: u32) {
    rig.cdp("emulate_device", json!({ "width": 640, "height": 400, "scale": scale })).text();
}

/// The first with this name. A detected one has none.
#[track_caller]
fn mark(seen: &Reply, name: Option<&str>) -> Value {
    let found = seen.meta("marks").as_array().unwrap().iter().find(|mark| mark["name"].as_str() == name);
    found.unwrap_or_else(|| panic!("no {name:?} in {}", seen.any_text())).clone()
}

fn picture(reply: &Reply, name: &str) -> RgbImage {
    let png = data_encoding::BASE64.decode(reply.0["content"][1]["data"].as_str().unwrap().as_bytes()).unwrap();
    if let Ok(folder) = std::env::var("VISION_SHOTS") {
        fs::write(format!("{folder}/{name}.png"), &png).unwrap();
    }
    image::load_from_memory(&png).unwrap().into_rgb8()
}

#[test]
fn boxes_and_differences_are_in_place_at_any_scroll_position_and_scale() {
    let rig = Rig::new();
    for scale in [1, 2] {
        rig.open(SHOP);
        screen(&rig, scale);
        let top = perceive(&rig);
        assert_contains!(top.text(), r#"textbox "Email address" at 40,40 200x32"#);
        assert_contains!(top.text(), "Out of view: 1.");
        assert_eq!(picture(&top, &format!("top-{scale}")).dimensions(), (640, 400));

        run(&rig, "scrollTo(0, 1000)");
        let seen = perceive(&rig);
        let far = mark(&seen, Some("Far"));
        assert_eq!(far["box"], json!([200, 100, 100, 32]));
        let marked = picture(&seen, &format!("scrolled-{scale}"));
        let [outside, line, inside] = [198, 200, 204].map(|x| marked.get_pixel(x, 120).0);
        assert_eq!((outside, inside), ([255; 3], [255, 255, 0]));
        assert!(line[0] < 255, "{line:?}");

        assert_eq!(vision(&rig, "verify_visual_state", json!({})).text(), "No pixel changed.");
        let clicked = vision(&rig, "click_id", json!({ "id": far["id"], "verify": true }));
        assert_contains!(clicked.text(), "pixels changed");
        let region: [i64; 4] = serde_json::from_value(clicked.meta("region").clone()).unwrap();
        assert!(region.iter().zip([200, 100, 100, 32]).all(|(a, b)| (a - b).abs() <= 2), "{region:?}");
        let difference = picture(&clicked, &format!("difference-{scale}"));
        assert_eq!([(205, 105), (20, 20)].map(|(x, y)| difference.get_pixel(x, y).0), [[230, 0, 40], [255; 3]]);
    }

    // A phone shrinks this page, which has no viewport of its own.
    rig.cdp("emulate_device", json!({ "preset": "mobile", "scale": 2 })).text();
    rig.open(SHOP);
    let seen = perceive(&rig);
    let (far, scale) = (mark(&seen, Some("Far")), seen.meta("scale").as_f64().unwrap());
    assert!(scale < 0.5, "{scale}");
    let [x, y] = [(0, 12.0), (1, 16.0)].map(|(at, inset)| ((far["box"][at].as_f64().unwrap() + inset) * scale) as u32);
    assert_eq!(picture(&seen, "phone").get_pixel(x, y).0, [255, 255, 0]);

    rig.cdp("emulate_device", json!({ "width": 3136, "height": 100 })).text();
    assert_eq!(picture(&perceive(&rig), "wide").dimensions(), (1568, 50));
}

#[test]
fn numbers_and_labels_reach_their_own_control_or_none() {
    let rig = Rig::new();
    rig.open(SHOP);
    let seen = perceive(&rig);
    let id = |name| mark(&seen, Some(name))["id"].clone();
    vision(&rig, "type_id", json!({ "id": id("Email address"), "text": "a'b" }).to_string().into()).text();
    assert_contains!(run(&rig, "mail.value"), "a'b");
    rig.client.call("chrome_vision", json!({ "command": "type_label", "label": "EMAIL", "text": "c@d" })).text();
    assert_contains!(run(&rig, "mail.value"), "c@d");

    run(&rig, "hits = []");
    vision(&rig, "click_label", json!({ "label": " save " })).text();
    let ambiguous = vision(&rig, "click_label", json!({ "label": "Delete" })).expect("ambiguous_match");
    assert_contains!(ambiguous, r#"button "Delete" at 40,160"#);
    assert_contains!(ambiguous, r#"button "Delete" at 40,192"#);
    vision(&rig, "type_label", json!({ "label": "Save", "text": "x" })).expect("no_match");
    for payload in [json!({}), json!("{"), json!({ "id": -1 }), json!({ "id": "V" }), json!(3)] {
        vision(&rig, "click_id", payload).expect("invalid_arguments");
    }

    run(&rig, "first.remove(); second.style.top = '160px'; save.textContent = 'Pay'; scrollTo(0, 1000)");
    perceive(&rig);
    for stale in [id("Delete"), id("Save"), json!("V1")] {
        vision(&rig, "click_id", json!({ "id": stale })).expect("not_found");
    }
    vision(&rig, "click_id", json!({ "id": id("Save all") })).text();
    assert_contains!(run(&rig, "`(${hits})`"), "(save,all)");
    rig.open(SHOP);
    perceive(&rig);
    vision(&rig, "click_id", json!({ "id": id("Save all") })).expect("not_found");

    rig.open(
        r#"<!doctype html><body style="height:3000px"><style>button { position: absolute; width: 100px; height: 24px }</style>
        <button style="left:0;top:0">Under</button><button style="left:55px;top:0">Over</button>
        <button style="left:0;top:50px">Near</button><button style="left:65px;top:50px">Touching</button>
        <button style="left:0;top:100px;height:23px">Tiny</button><button style="left:-300px;top:150px">Lost</button>
        <button style="left:0;top:200px"></button><button style="left:0;top:2500px">Below</button>"#,
    );
    run(&rig, "scrollTo(0, 600)");
    let audit = vision(&rig, "audit_layout", json!({}));
    assert_eq!(*audit.meta("findings"), json!({ "overlap": 1, "small": 1, "offScreen": 1, "unlabelled": 1 }));
    for found in ["Under", "Over", "45%", "Tiny", "Lost"] {
        assert_contains!(audit.text(), found);
    }
}

#[test]
fn a_detector_of_either_format_finds_what_a_canvas_shows() {
    let rig = Rig::new();
    let models = rig.home.state.join("onnx");
    let runtime = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join("search/onnx/libonnxruntime.so");
    fs::create_dir_all(&models).unwrap();
    // There is none where the system has its own.
    if runtime.exists() {
        std::os::unix::fs::symlink(runtime, models.join("libonnxruntime.so")).unwrap();
    }
    let status = || vision(&rig, "status", json!({})).meta("detector").clone();
    let count = || perceive(&rig).meta("marks").as_array().unwrap().len();
    rig.open(CANVAS);
    assert_eq!((status(), count()), (json!("none"), 2), "the button, and the canvas as a whole");

    for (format, model, scale) in [("RF-DETR", model::rf_detr(), 1), ("DETR", model::detr(), 2)] {
        rig.home.write("model.onnx", model);
        assert_eq!(rig.home.ok("setup vision model.onnx")["detector"], format);
        assert_eq!(status(), format);
        rig.open(CANVAS);
        screen(&rig, scale);
        let click = |id: &Value| vision(&rig, "click_id", json!({ "id": id }));
        let unscrolled = mark(&perceive(&rig), None)["id"].clone();
        run(&rig, "scrollTo(0, 150)");
        assert_contains!(click(&unscrolled).expect("not_found"), "scrolled");
        let unmoved = mark(&perceive(&rig), None)["id"].clone();
        run(&rig, "put(200, 400)");
        assert_contains!(click(&unmoved).expect("not_found"), "no longer looks");

        let seen = perceive(&rig);
        picture(&seen, &format!("canvas-{scale}"));
        click(&unmoved).expect("not_found");
        click(&mark(&seen, None)["id"]).text();
        assert_contains!(run(&rig, "`(${hits.map(([x, y]) => Math.hypot(x - 200, y - 400) < 8)})`"), "(true)");

        run(&rig, "put(-100, 0); document.body.innerHTML += '<p style=\"position:fixed;top:99px;color:red\">Dot'");
        assert_eq!(count(), 2, "too little red is no object");
        run(&rig, "document.querySelector('button').style.cssText += 'width:120px;height:76px;background:red'");
        assert_eq!(count(), 2, "a control that is also detected has one box");
    }

    rig.home.write("other.onnx", model::of_another_format());
    for (file, problem) in [("other.onnx", "its outputs"), ("README.md", "no usable detector"), ("gone", "not a file")]
    {
        assert_contains!(rig.home.json(&format!("setup vision {file}")).1["error"].as_str().unwrap(), problem);
    }
    assert_eq!(status(), "DETR");
    fs::write(models.join("detector.onnx"), "cut short").unwrap();
    assert_eq!(status(), "broken");
    assert_contains!(perceive(&rig).text(), "The detector's boxes are missing.");
}
