/* Classifies 28x28 binary PGM images with the generated model. */
#include <stdio.h>

#include "fashion.h"

static const char *const classes[FASHION_OUTPUT_COUNT] = {
    "t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot",
};

static fashion_arena arena;

static int read_image(const char *path, unsigned char *pixels)
{
    int width = 0;
    int height = 0;
    FILE *file = fopen(path, "rb");
    const int is_read = file && fscanf(file, "P5 %d %d 255%*c", &width, &height) == 2 && width == 28 && height == 28 &&
                        fread(pixels, 1, FASHION_INPUT_COUNT, file) == FASHION_INPUT_COUNT;
    if (file) {
        fclose(file);
    }
    return is_read;
}

static int classify(const unsigned char *pixels)
{
    /* The model takes pixel / 255, and its input has a scale of 1 / 255: a code is the pixel plus the zero point. */
    fashion_input_t *input = fashion_input(&arena);
    for (int i = 0; i < FASHION_INPUT_COUNT; i++) {
        input[i] = (fashion_input_t)(pixels[i] + FASHION_INPUT_ZERO_POINT);
    }

    fashion_run(&arena);

    const fashion_output_t *scores = fashion_output(&arena);
    int best = 0;
    for (int i = 1; i < FASHION_OUTPUT_COUNT; i++) {
        best = scores[i] > scores[best] ? i : best;
    }
    return best;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        unsigned char pixels[FASHION_INPUT_COUNT];
        if (!read_image(argv[i], pixels)) {
            fprintf(stderr, "%s is not a 28x28 binary PGM image\n", argv[i]);
            return 2;
        }
        printf("%-40s %s\n", argv[i], classes[classify(pixels)]);
    }
    return 0;
}
