/* Moves bytes within the arena, in pieces that do not overlap: many C libraries have a fast memcpy and a slow memmove. */
static inline void qgen_move(int8_t *arena, int32_t to, int32_t from, int32_t size)
{
    const int32_t distance = to < from ? from - to : to - from;
    int32_t done = 0;
    qgen_barrier();
    while (done < size) {
        const int32_t piece = size - done < distance ? size - done : distance;
        const int32_t at = to < from ? done : size - done - piece;
        (void)memcpy(&arena[to + at], &arena[from + at], (size_t)piece);
        done += piece;
    }
    qgen_barrier();
}
