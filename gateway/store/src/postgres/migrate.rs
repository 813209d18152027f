//! Bringing a database to this release's format, while other replicas may be doing the same.

use std::time::Duration;

use super::session::{Connector, Fault, Session, within};
use super::{BEGIN_CONTROL, LOOK_UP_TIME, dialect};
use crate::migrate::MIGRATIONS;

const MIGRATION_TIME: Duration = Duration::from_mins(5);

/// Gives the session that it used.
pub(super) async fn run(connector: &Connector) -> Result<Session, Fault> {
    let (mut session, found) = within(LOOK_UP_TIME, async {
        let mut session = connector.connect().await?;
        let found = format(&mut session).await?;
        Ok((session, found))
    })
    .await?;
    if found < MIGRATIONS.len() {
        within(MIGRATION_TIME, migrate(&mut session)).await?;
    }
    Ok(session)
}

async fn format(session: &mut Session) -> Result<usize, Fault> {
    // A query of the catalog, since the session may have cached that there is no such table.
    let ask = "SELECT current_setting('server_encoding'), EXISTS
        (SELECT FROM pg_tables WHERE tablename = 'superagent_format' AND schemaname = ANY (current_schemas(false)))";
    let facts = session.client.query_one(ask, &[]).await?;
    if !matches!(facts.try_get(0)?, "UTF8" | "SQL_ASCII") {
        return Err(Fault::Other("its encoding is not UTF8. Make the database with `createdb -E UTF8`".to_owned()));
    }
    if facts.try_get(1)? { session.format().await } else { Ok(0) }
}

async fn migrate(session: &mut Session) -> Result<(), Fault> {
    let begin = BEGIN_CONTROL.replacen(';', "; SET LOCAL statement_timeout = 0;", 1);
    session.client.batch_execute(&begin).await?;
    let found = format(session).await?;
    let mut script: String = MIGRATIONS.iter().skip(found).map(|text| dialect::migration(text)).collect();
    if found == 0 {
        script += "CREATE TABLE superagent_format (format BIGINT NOT NULL); INSERT INTO superagent_format VALUES (0);";
    }
    if found < MIGRATIONS.len() {
        // The new revision makes running replicas of an older release look at the format, and stop serving.
        script += &format!("UPDATE superagent_format SET format = {};", MIGRATIONS.len());
        script += "UPDATE policy SET revision = revision + 1;";
    }
    Ok(session.client.batch_execute(&(script + "COMMIT")).await?)
}
