// Import this first. The blueprints load the AWS SDK, which must find neither an account nor a network.

Object.assign(process.env, {
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_ACCESS_KEY_ID: "test",
  AWS_SECRET_ACCESS_KEY: "test",
  AWS_ENDPOINT_URL: "http://127.0.0.1:1",
});
