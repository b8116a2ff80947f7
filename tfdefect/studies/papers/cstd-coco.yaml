title: "CSTD on COCO"
notes:
  - The schedule is the one that the paper gives for its own photos.
model: cstd
protocol: coco
variants:
  - name: CSTD
    paper: {AP small: 35.9}
