/* The square root of a positive, normal float: a guess from its bits, and three of Newton's steps. */
static inline float qgen_float_root(float value)
{
    float root = qgen_float_of((qgen_bits_of(value) >> 1u) + 0x1fbd1df5u);
    for (int turn = 0; turn < 3; turn++) {
        root = qgen_times(root + value / root, 0.5f);
    }
    return root;
}
