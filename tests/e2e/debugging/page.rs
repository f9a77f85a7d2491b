//! The status page, in a real browser.

use std::io::{Read, Write};
use std::net::TcpStream;

use trimtab_testbed::prelude::*;
use trimtab_testbed::{paths, puppet};

use super::browser::Browser;
use super::shows;

const MARKUP: &str = r#"<img src=x onerror="document.title='owned'"></td><script>document.title='owned'</script>&amp;"#;

fn manifest(path: &str) -> String {
    std::fs::read_to_string(paths::repository(path)).unwrap()
}

/// With `TRIMTAB_SCREENSHOTS=docs/images` as an absolute path, it takes the manual's pictures.
#[test]
fn it_draws_each_flow_with_live_counts_and_explains_what_is_searched_for() {
    let ns = Namespace::shared("shop");
    let host = ns.host(manifest("policies/examples/webapp/webapp.yaml")).start();
    let mut browser = Browser::open(&format!("http://{}/", host.address));
    let flow = ["webapp running", "WebApp for", "status-loop", "Pod watches", "pod-restart", "0 reconciles"];
    shows(&flow, || browser.text("main"));
    browser.type_into("[name=object]", "pod/");

    for (name, port) in [("cart", 8080), ("search", 8080), ("checkout", 0)] {
        ns.create(WEB_APP.object(name, json!({"spec": {"image": "example.com/app:1", "replicas": 1, "port": port}})));
    }
    let kubelet = ns.kubelet();
    let pod = &kubelet.wait_for_pods("app.kubernetes.io/instance=cart", 1)[0];
    kubelet.run(pod, true);
    ns.wait_for_field(WEB_APP, "cart", "/status/conditions/0/status", "True");
    kubelet.restart_container(pod);
    ns.wait_for_field(WEB_APP, "cart", "/status/restarts", 1);
    shows(&["WebApp for", "3 cached", "pod-restart 1 kept", "pod-restart 1 mapped"], || browser.text(".flow"));
    assert_eq!(browser.evaluate("document.querySelector('[name=object]').value"), "pod/", "it was loaded afresh");

    shows(&["/checkout failing refused: apply Service", "422 Invalid", "failures"], || browser.text(".troubled"));

    let checked = trimtab(["check", "-o", "json", host.launch.directory().to_str().unwrap()]).success();
    for policy in items(&serde_json::from_str::<Value>(&checked).unwrap()["controllers"][0]["policies"]) {
        assert!(browser.text(".modules").contains(&policy["sha256"].as_str().unwrap()[..12]), "{policy}");
    }
    let pictures = paths::setting("TRIMTAB_SCREENSHOTS");
    pictures.iter().for_each(|directory| browser.screenshot(&directory.join("overview.png")));

    browser.type_into("[name=object]", &format!("pod/{pod}"));
    browser.click("button");
    let story = ["restartCount", "kept by pod-restart", "cart was reconciled", "status.restarts"];
    shows(&story, || browser.text("#explanation"));
    pictures.iter().for_each(|directory| browser.screenshot(&directory.join("explanation.png")));
    assert_eq!(browser.evaluate("document.querySelectorAll('[src], link:not([href^=\"data:\"])').length"), 0);
    assert_eq!(browser.complaints, [Value::Null; 0]);

    host.stop();
    eventually_eq("the page says that it is stale", false, || {
        browser.evaluate("document.querySelector('#stale').hidden")
    });
}

#[test]
fn it_lists_failing_and_looping_keys_and_markup_stays_text() {
    let ns = Namespace::shared("markup");
    let spec = json!({"for": WIDGET.with(json!({"predicates": ["puppet"]}))});
    let host = ns.host(puppet::controller("widgets", json!([]), spec)).start();
    ns.create(puppet::widget("failing", json!({"do": [{"retry": MARKUP}], "filter": [{"keep": MARKUP}]})));
    ns.merge(WIDGET, "failing", json!({"spec": {MARKUP: 1}}));
    ns.create(puppet::widget("looping", json!({"do": [{"status": {"noise": "$random"}}]})));

    let mut browser = Browser::open(&format!("http://{}/", host.address));
    let looping = ["/looping looping hot loop", "status.noise"];
    shows(&looping, || browser.text(".troubled"));
    shows(&["/failing failing", MARKUP], || browser.text(".troubled"));
    browser.click("a[href*=failing]");
    shows(&["failing was reconciled", "asked for a retry", MARKUP], || browser.text("#explanation"));
    let is_harmless = "document.title == 'trimtab' && document.querySelectorAll('img, script').length == 1";
    assert_eq!(browser.evaluate(is_harmless), true);

    let search = r#""><img src=x>/a"#;
    browser.type_into("[name=object]", search);
    browser.click("button");
    shows(&["No controller watches the kind \"><img src=x>"], || browser.text("#explanation"));
    assert_eq!(browser.evaluate("document.querySelector('[name=object]').value"), search);
    assert_eq!(browser.evaluate(is_harmless), true);
    assert_eq!(browser.complaints, [Value::Null; 0]);
}

/// Which peers are local is tested on the function that decides. This shows that it guards these routes, and no others.
#[test]
fn a_request_that_is_not_local_is_refused_unless_the_page_is_exposed() {
    let ns = Namespace::shared("exposed");
    let launch = ns.host(puppet::controller("widgets", json!([]), json!({})));
    let status = |host: &Host, path: &str| {
        let (mut stream, mut reply) = (TcpStream::connect(host.address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\nHost: trimtab.example\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply.split(' ').nth(1).unwrap().to_owned()
    };
    let paths = ["/", "/explain?object=widget/a", "/metrics", "/healthz"];
    let (closed, open) = (launch.start(), launch.clone().flags(["--expose-status"]).start());
    assert_eq!(paths.map(|path| status(&closed, path)), ["403", "403", "200", "200"]);
    assert_eq!(paths.map(|path| status(&open, path)), ["200"; 4]);
}
