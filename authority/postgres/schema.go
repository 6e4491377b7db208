package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/ailens/ailens/authority/internal/sqlstore"
)

// setupLock is the advisory lock under which the tables are made: "AILN".
const setupLock = 0x41494c4e

// types are PostgreSQL's for those in the schema. IDs sort by their bytes.
var types = strings.NewReplacer(
	"INTEGER PRIMARY KEY", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
	"INTEGER", "BIGINT", "BLOB", "BYTEA", "TEXT", `TEXT COLLATE "C"`, " WITHOUT ROWID", "",
)

// storage keeps the server's housekeeping from taking the disk that commits wait for.
// The log only grows until it is pruned, so a vacuum before then would write every
// page again and free none. Rows are reached by their keys, so a small sample tells
// the planner enough. Of the ways to compress events, only LZ4 saves more than it costs.
const storage = `
ALTER TABLE ailens_log SET (autovacuum_vacuum_insert_threshold = -1),
	ALTER position SET STATISTICS 10, ALTER run SET STATISTICS 10, ALTER seq SET STATISTICS 10,
	ALTER state SET STATISTICS 10, ALTER events SET STATISTICS 0;
ALTER TABLE ailens_rows SET (autovacuum_vacuum_insert_threshold = -1),
	ALTER id SET STATISTICS 10, ALTER due SET STATISTICS 10,
	ALTER version SET STATISTICS 0, ALTER body SET STATISTICS 0;
DO $$ BEGIN
	ALTER TABLE ailens_log ALTER events SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
	ALTER TABLE ailens_log SET (toast_tuple_target = 8160);
END $$;`

func migrate(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, fmt.Sprintf("%s; SELECT pg_advisory_xact_lock(%d)", settings, setupLock)); err != nil {
		return err
	}
	var exists bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables
		WHERE tablename = 'ailens_store' AND schemaname = ANY (current_schemas(false)))`, unprepared).Scan(&exists)
	if err != nil {
		return err
	}
	if !exists {
		salt := make([]byte, 32)
		rand.Read(salt)
		_, err = tx.Exec(ctx, fmt.Sprintf(`%s %s ALTER TABLE ailens_store ADD version BIGINT NOT NULL;
			INSERT INTO ailens_store VALUES (decode('%x', 'hex'), %d)`, types.Replace(sqlstore.Schema), storage, salt, sqlstore.Version))
		if err != nil {
			return fmt.Errorf("it has no tables yet, and they could not be made; run `ailens store migrate` as the database's owner: %w", err)
		}
		return nil
	}
	var version int
	if err = tx.QueryRow(ctx, `SELECT version FROM ailens_store`, unprepared).Scan(&version); err == nil {
		err = sqlstore.CheckVersion(version)
	}
	return err
}
