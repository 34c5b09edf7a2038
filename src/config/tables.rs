//! Parses the tables of which a config may have many: `[[check]]` and `[[condition]]`.

use toml::Spanned;
use toml::de::DeValue;

use super::keys::Kind;
use super::parse::convert;
use super::{Config, Flaw, Setting, Value, conditions, custom};
use crate::base::text::{list, nearest, one_line};

type Fields = Vec<(&'static str, Setting)>;

/// Hands each table's place and fields to `merge`. An error costs only its own table.
fn each_table(
    what: &str,
    known: &[(&'static str, Kind)],
    raw: &DeValue<'_>,
    offset: usize,
    place: &dyn Fn(usize) -> String,
    mut merge: impl FnMut(&str, Fields) -> Result<(), String>,
) -> Vec<Flaw> {
    let misshapen =
        || Flaw::of_value(format!("{}: each {what} of your own begins with the line [[{what}]]", place(offset)), what);
    let Some(items) = raw.as_array() else { return vec![misshapen()] };
    let merge_table = |item: &Spanned<DeValue<'_>>| {
        let mut fields = Vec::new();
        for (key, value) in item.get_ref().as_table().ok_or_else(misshapen)? {
            let (origin, key) = (place(key.span().start), key.get_ref().as_ref());
            let Some(&(field, kind)) = known.iter().find(|(field, _)| *field == key) else {
                let right = nearest(key, known.iter().map(|(field, _)| *field)).unwrap_or_default();
                let why = format!("{origin}: unknown key `{}` in a {what}; the nearest is `{right}`", one_line(key));
                // A dotted key belongs above the tables, and was appended to the file.
                let is_dotted = value.get_ref().is_table();
                let flaw = if is_dotted { Flaw::of_unknown_key(why, key) } else { Flaw::of_value(why, what) };
                return Err(Flaw { may_change_verdict: flaw.may_change_verdict || what == custom::TABLE, ..flaw });
            };
            let value = convert(value.get_ref()).filter(|value| kind.accepts(value));
            let value =
                value.ok_or_else(|| Flaw::of_value(format!("{origin}: `{field}` must be {}", kind.wants()), what))?;
            fields.push((field, Setting { value, origin }));
        }
        merge(&place(item.span().start), fields).map_err(|why| Flaw::of_value(why, what))
    };
    items.iter().take(custom::COUNT_LIMIT + 1).map(merge_table).filter_map(Result::err).collect()
}

fn field(fields: &Fields, wanted: &str) -> Option<Value> {
    fields.iter().find(|(field, _)| *field == wanted).map(|(_, setting)| setting.value.clone())
}

pub fn merge_checks(
    config: &mut Config,
    raw: &DeValue<'_>,
    offset: usize,
    place: &dyn Fn(usize) -> String,
) -> Vec<Flaw> {
    let mut names = Vec::new();
    each_table(custom::TABLE, custom::FIELDS, raw, offset, place, |here, fields| {
        let value_of = |wanted: &str| field(&fields, wanted);
        let Some(Value::Text(name)) = value_of("name") else { return Err(format!("{here}: this check has no `name`")) };
        if custom::SUBJECTS.into_iter().filter_map(value_of).count() != 1 {
            return Err(format!("{here}: the check `{name}` must have exactly one of {}", list(&custom::SUBJECTS)));
        }
        if value_of("ca").is_some() && value_of("url").is_none() {
            return Err(format!("{here}: the check `{name}` has a `ca` but no `url`"));
        }
        if value_of("log").is_some() && value_of("pattern").is_none() {
            return Err(format!("{here}: the check `{name}` has a `log` but no `pattern`"));
        }
        if let Some(field) =
            custom::OF_LOG.into_iter().find(|field| value_of(field).is_some() && value_of("log").is_none())
        {
            return Err(format!("{here}: the check `{name}` has `{field}` but no `log`"));
        }
        if names.contains(&name) {
            return Err(format!("{here}: this file has another check called `{name}`"));
        }
        config.set_custom(&name, fields);
        names.push(name);
        if config.custom_checks().len() > custom::COUNT_LIMIT {
            return Err(format!("{here}: there are more than {} checks", custom::COUNT_LIMIT));
        }
        Ok(())
    })
}

pub fn merge_conditions(
    config: &mut Config,
    raw: &DeValue<'_>,
    offset: usize,
    place: &dyn Fn(usize) -> String,
    check_names: &[&str],
) -> Vec<Flaw> {
    let mut names = Vec::new();
    each_table(conditions::TABLE, conditions::FIELDS, raw, offset, place, |here, fields| {
        let Some(Value::Text(name)) = field(&fields, "type") else {
            return Err(format!("{here}: this condition has no `type`"));
        };
        let checks = if let Some(Value::List(checks)) = field(&fields, "checks") { checks } else { Vec::new() };
        if checks.is_empty() && field(&fields, "remedies").is_none() {
            return Err(format!("{here}: the condition `{name}` must have `remedies` or `checks`"));
        }
        if let Some(wrong) =
            checks.iter().find(|it| !check_names.contains(&it.as_str()) && !it.starts_with(custom::ID_PREFIX))
        {
            let right = nearest(wrong, check_names.iter().copied()).unwrap_or_default();
            return Err(format!(
                "{here}: no check or reason is called `{}`; the nearest is `{right}`",
                one_line(wrong)
            ));
        }
        if names.contains(&name) {
            return Err(format!("{here}: this file has another condition called `{name}`"));
        }
        config.set_condition(&name, fields);
        names.push(name);
        if config.conditions().len() > conditions::COUNT_LIMIT {
            return Err(format!("{here}: there are more than {} conditions", conditions::COUNT_LIMIT));
        }
        Ok(())
    })
}
