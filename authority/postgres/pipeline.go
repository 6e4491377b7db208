package postgres

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// A pipeline is statements that go in one round trip, with values in binary.
type pipeline struct {
	ctx   context.Context
	conn  *pgx.Conn
	batch *pgconn.Batch
	count int // of the statements
	err   error
}

var inBinary = []int16{pgtype.BinaryFormatCode}

func bigint(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

// mayPrepare is the key of a connection's note that it keeps one session.
const mayPrepare = "ailens.mayPrepare"

// direct reports whether a connection keeps one session, given the process that
// serves it. A pooler greets its clients with a made-up one.
func direct(conn *pgx.Conn, pid int64) bool { return int64(conn.PgConn().PID()) == pid }

// noteSession learns whether statements can be prepared on a connection.
func noteSession(conn *pgx.Conn, pid int64) {
	if notes := conn.PgConn().CustomData(); notes[mayPrepare] == nil {
		notes[mayPrepare] = direct(conn, pid) && conn.Config().DefaultQueryExecMode == pgx.QueryExecModeCacheStatement
	}
}

// add takes arrays of text, of bytes or of integers.
func (p *pipeline) add(statement string, arrays ...any) {
	values := make([][]byte, len(arrays))
	for i, array := range arrays {
		oid, size := uint32(pgtype.Int8ArrayOID), 0
		switch array := array.(type) {
		case []string:
			oid = pgtype.TextArrayOID
		case [][]byte:
			oid = pgtype.ByteaArrayOID
			for _, item := range array {
				size += 4 + len(item)
			}
		}
		var err error
		values[i], err = p.conn.TypeMap().Encode(oid, pgtype.BinaryFormatCode, array, make([]byte, 0, 256+size))
		p.err = cmp.Or(p.err, err)
	}
	if p.count++; p.batch == nil {
		p.batch = new(pgconn.Batch)
	}
	if may, _ := p.conn.PgConn().CustomData()[mayPrepare].(bool); !may {
		p.batch.ExecParams(statement, values, nil, inBinary, inBinary)
	} else if prepared, err := p.conn.Prepare(p.ctx, statement, statement); err == nil {
		p.batch.ExecPrepared(prepared.Name, values, inBinary, inBinary)
	} else {
		p.err = cmp.Or(p.err, err)
	}
}

func (p *pipeline) send() ([]*pgconn.Result, error) {
	if p.err != nil || p.batch == nil {
		return nil, p.err
	}
	return p.conn.PgConn().ExecBatch(p.ctx, p.batch).ReadAll()
}
