use slowhound_model::results::{Measurement, NoResult, Results};

use super::input::Flaw;
use super::{json, parse, phoronix, spreadsheet};

const CLEAN: &str = "system,benchmark,unit,better,value\nöld,a - b,s,lower,1.5\nöld,a - b,s,lower,1234.25\nnew,a - b,s,lower,2\n";

const COMPOSITE: &str = r#"<?xml version="1.0"?>
<!-- a comment -->
<PhoronixTestSuite>
  <System><Identifier>A &amp; B</Identifier><Hardware>Processor: Xeon (8 Cores), Disk: 1TB, 2TB</Hardware>
    <Software>Kernel: 6.1 (x86_64)</Software><JSON>{"security":"mds: Not affected + spectre_v2: IBRS + IBPB"}</JSON></System>
  <System><Identifier>=1+1</Identifier><Hardware/><Software/></System>
  <Result><Identifier>pts/db-1.2.3</Identifier><Title>DB</Title><AppVersion>9</AppVersion><Description>Fill</Description>
    <Scale>Op/s</Scale><Proportion>HIB</Proportion><DisplayFormat>BAR_GRAPH</DisplayFormat><Data>
    <Entry><Identifier>A &amp; B</Identifier><Value>10.3</Value><RawString>10:10.5:10.5</RawString></Entry>
    <Entry><Identifier>=1+1</Identifier><Value/><RawString/><JSON>{"error":"it &lt;crashed&gt;"}</JSON></Entry></Data></Result>
  <Result><Identifier>pts/check-1.0.0</Identifier><Title>Check</Title><DisplayFormat>PASS_FAIL</DisplayFormat><Data>
    <Entry><Identifier>A &amp; B</Identifier><Value>PASS</Value></Entry></Data></Result>
  <Result><Identifier>pts/once-1.0.0</Identifier><Title>Once</Title><Scale>s</Scale><Proportion>LIB</Proportion>
    <DisplayFormat>BAR_GRAPH</DisplayFormat><Data><Entry><Identifier>=1+1</Identifier><Value>7</Value></Entry></Data></Result>
</PhoronixTestSuite>"#;

fn read(bytes: impl AsRef<[u8]>) -> std::result::Result<Results, Flaw> {
    parse(bytes.as_ref()).and_then(|results| results.check().map(|()| results))
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let flaw = read(bytes).unwrap_err();
    assert!(flaw.contains(cause), "expected `{cause}` in `{flaw}`");
}

#[test]
fn a_csv_as_a_spreadsheet_saves_it_reads_like_a_clean_one() {
    let utf16: Vec<u8> = format!("\u{feff}{}", CLEAN.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let variants: [Vec<u8>; 8] = [
        CLEAN.replace(',', ";").replace('.', ",").replace("1234", "1.234").into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        format!("Our results, by system,,,,\n,,,,\n\n{}", CLEAN.replace("2\n", "2\n,,,,\n\n")).into(),
        format!("sep=,\n{}", CLEAN.replace("1234.25", "\"1,234.25\"").replace('\n', ",,\r")).into(),
        "Value, BETTER ,Note,Unit,Benchmark,System\n1.5,Lower,x,s,a - b,öld\n1234.25,LIB,,s,a - b, öld\n2,lower,,s,a - b,new".into(),
        CLEAN.replace("new,", "system,benchmark,unit,better,value\nnew,").into(),
        encoding_rs::WINDOWS_1252.encode(CLEAN).0.into(),
        utf16,
    ];
    for variant in variants {
        let shown = String::from_utf8_lossy(&variant);
        assert_eq!(read(&variant), Ok(read(CLEAN).unwrap()), "{shown}");
    }
}

#[test]
fn a_bad_csv_is_refused_with_its_line_and_its_cause() {
    let cases = [
        ("1.5", "NaN", "line 2: in `value`, `NaN` is not a finite number"),
        ("1.5", "1,5", "line 2: it has 6 fields and the header 5"),
        ("1.5", "#DIV/0!", "`#DIV/0!` is not a number"),
        ("better", "direction", "no column `better` (it has `direction`)"),
        ("lower,2", "higher,2", "line 4: an earlier row gives `a - b` the other direction"),
        ("lower,2", "best,2", "`better` is `best`"),
        ("new,", "\n\n,", "line 6: `system` is empty"),
        ("new,", "\"new,", "line 4: a quote is opened and not closed"),
        ("value", "mean", "no column `se`"),
    ];
    for (old, new, cause) in cases {
        assert_refused(CLEAN.replace(old, new), cause);
    }
    assert_refused("system,benchmark,unit,better,value\n", "no results");
    assert_refused("system,benchmark,unit,better,mean,se,n\na,b,s,lower,1,-1,3", "negative");
    assert_refused(b"PK\x03\x04", "workbook");
    assert_refused(" \n", "empty");
}

#[test]
fn an_error_printed_as_zero_is_below_the_precision_and_not_zero() {
    let results =
        read("system,benchmark,unit,better,mean,se,n\na,b,s,lower,0.125,0.000,3").unwrap();
    assert_eq!(
        results.benchmarks[0].entries["a"].outcome,
        Measurement::Mean { mean: 0.125, se: Some(0.0005), n: Some(3) }
    );
}

#[test]
fn a_phoronix_file_gives_runs_failures_checks_and_facts() {
    let results = read(COMPOSITE).unwrap();
    let outcomes: Vec<&Measurement> = results.entries().map(|it| &it.2.outcome).collect();
    assert_eq!(
        outcomes,
        [
            &Measurement::Runs { runs: vec![10.0, 10.5, 10.5] },
            &Measurement::Failed { reason: NoResult::Failed("it <crashed>".into()) },
            &Measurement::Check { word: "PASS".into() },
            &Measurement::Mean { mean: 7.0, se: None, n: None },
        ]
    );
    let facts = &results.systems[0].facts;
    assert_eq!([&facts["Disk"], &facts["mitigation.spectre_v2"]], ["1TB, 2TB", "IBRS + IBPB"]);
    assert_eq!((&*results.benchmarks[0].name, &*results.systems[0].name), ("DB 9 - Fill", "A & B"));
}

#[test]
fn broken_xml_and_entity_tricks_are_refused() {
    let doctype = |entity: &str| {
        COMPOSITE.replace("<!-- a comment -->", &format!("<!DOCTYPE x [<!ENTITY e {entity}>]>"))
    };
    assert_refused(doctype("\"&e;&e;\""), "line 2: a DOCTYPE is refused");
    assert_refused(doctype("SYSTEM \"secret.txt\""), "DOCTYPE");
    assert_refused(COMPOSITE.replace("Fill", "&e;"), "line 7: the XML entity `&e;` is unknown");
    assert_refused(COMPOSITE.replace("10:", "NaN:"), "line 9: NaN is not a finite number");
    assert_refused(COMPOSITE.replacen("</Data>", "", 1), "broken XML");
    assert_refused("<a>".repeat(100_000), "nested deeper");
    assert_refused("<html></html>", "no Phoronix result file");
    for end in 1..COMPOSITE.len() {
        assert!(read(&COMPOSITE[..end]).is_err(), "{end}");
    }
}

#[test]
fn every_export_reads_back_with_the_same_results() {
    let means = "system,benchmark,unit,better,mean,se,n\n\"a \"\"b\"\", c\",1.10,%,higher,0.1,0.01,3\n-x,@b,,neither,-2,,";
    for source in [CLEAN, COMPOSITE, means] {
        let results = read(source).unwrap();
        assert_eq!(read(json::write(&results).to_string()).as_ref(), Ok(&results));
        for export in [spreadsheet::write(&results), phoronix::write(&results, 0)] {
            assert_eq!(read(&export).unwrap().digests(), results.digests(), "{export}");
        }
        assert_eq!(read(phoronix::write(&results, 0)).unwrap().systems, results.systems);
    }
    assert_refused(r#"{"format": "slowhound-results", "version": 2}"#, "only version 1");
    assert_refused(r#"{"results": []}"#, "not written by `slowhound export");
}

#[test]
fn exported_text_stays_text_in_a_spreadsheet() {
    for name in ["=1+1", "+A1", "-A1", "@SUM(A1)", "6.10", "1e5", "3/4", "TRUE", "'=A1"] {
        let mut results = read(CLEAN).unwrap();
        results.benchmarks[0].name = name.to_owned();
        let csv = spreadsheet::write(&results);
        assert!(csv.contains(&format!(",\"'{name}\",")), "{csv}");
        assert_eq!(read(csv).unwrap().benchmarks[0].name, name);
    }
}
