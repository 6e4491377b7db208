package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// NewUnpolled returns a store whose waiters only a notice can wake.
func NewUnpolled(ctx context.Context, pool *pgxpool.Pool) (*Store, error) {
	return newStore(ctx, &database{pool: pool, pacing: pacing{time.Hour, time.Hour}})
}
