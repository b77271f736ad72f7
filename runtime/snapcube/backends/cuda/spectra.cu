// `nearest_direction` of backends/spectra.py. A thread takes one pixel, and stores no band.

#define WIDTH 16

// Loops of a fixed length keep their arrays in registers, and an aligned row is read in four loads.
struct alignas(16) Row { float at[WIDTH]; };

// `basis` is (bands, WIDTH) and `directions` is (groups, bands, WIDTH), both padded with zeros.
extern "C" __global__ void nearest_direction(const float* __restrict__ pixels,
                                             const float* __restrict__ basis,
                                             const float* __restrict__ directions,
                                             int* __restrict__ out, float least_squared_cosine,
                                             int rank, int bands, int groups, int count) {
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= count) return;
    float coefficients[WIDTH], best = 0.f, squared_length = 0.f;
    int nearest = -1;
#pragma unroll
    for (int k = 0; k < WIDTH; ++k)
        coefficients[k] = k < rank ? pixels[(long long)k * count + pixel] : 0.f;
    for (int group = 0; group < groups; ++group) {
        float products[WIDTH] = {};
        squared_length = 0.f;
        for (int b = 0; b < bands; ++b) {
            const Row row = ((const Row*)basis)[b];
            const Row along = ((const Row*)directions)[group * bands + b];
            float band = 0.f;
#pragma unroll
            for (int k = 0; k < WIDTH; ++k) band += row.at[k] * coefficients[k];
            band = fmaxf(band, 0.f);
            squared_length += band * band;
#pragma unroll
            for (int n = 0; n < WIDTH; ++n) products[n] += along.at[n] * band;
        }
#pragma unroll
        for (int n = 0; n < WIDTH; ++n)
            if (products[n] > best) best = products[n], nearest = group * WIDTH + n;
    }
    out[pixel] = best * best > least_squared_cosine * squared_length ? nearest : -1;
}
