//! The three shapes of endpoint: plain, with a body, and paginated.

use dropshot::{
    ApiDescription, ApiEndpoint, ApiEndpointBodyContentType, ApiEndpointVersions, CONTENT_TYPE_JSON, HttpError,
    PaginationParams, Path, Query, RequestContext, ResultsPage, SharedExtractor, TypedBody, WhichPage,
};
use oxide::types::NameOrIdSortMode;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::subject::{Mentions, RequestBody};
use super::{Operation, Sim};
use crate::{Api, ApiError, ApiResult, Listed, Page, Saga, Selector};

type Context = RequestContext<Sim>;

#[derive(Deserialize, JsonSchema)]
struct PathParameters {
    object: String,
}

#[derive(Clone, Deserialize, Serialize, JsonSchema)]
struct Parameters {
    project: Option<String>,
    vpc: Option<String>,
    router: Option<String>,
    instance: Option<String>,
}

#[derive(Clone, Deserialize, Serialize, JsonSchema)]
struct Scan {
    #[serde(flatten)]
    parameters: Parameters,
    sort_by: Option<NameOrIdSortMode>,
}

/// The contents of a page token.
#[derive(Deserialize, Serialize)]
struct Bookmark {
    scan: Scan,
    last: String,
}

/// An endpoint's URL. It names its object in the path, as `/v1/vpcs/{object}`,
/// or in a required query parameter, as `/v1/vpcs?project`, or has none.
#[derive(Clone, Copy)]
struct Url(&'static str);

impl Url {
    fn path(self) -> &'static str {
        self.0.split_once('?').map_or(self.0, |(path, _)| path)
    }

    fn has_variable(self) -> bool {
        self.0.contains("{object}")
    }

    async fn selector(self, context: &Context, mut query: Parameters) -> Result<Selector, HttpError> {
        let object = if self.has_variable() {
            Path::<PathParameters>::from_request(context).await?.into_inner().object
        } else if let Some((_, required)) = self.0.split_once('?') {
            let value = match required {
                "project" => query.project.take(),
                "vpc" => query.vpc.take(),
                "router" => query.router.take(),
                _ => query.instance.take(),
            };
            value.ok_or_else(|| {
                ApiError::malformed(format_args!("unable to parse query string: missing field `{required}`"))
            })?
        } else {
            String::new()
        };
        Ok(Selector { object, project: query.project, vpc: query.vpc, router: query.router })
    }
}

/// Wraps a handler in an endpoint. Dropshot does not export its handler trait,
/// which a function would have to name.
macro_rules! register {
    ($routes:expr, $operation:expr, $url:expr, $handler:expr) => {{
        let (method, _) = $operation.method_and_success();
        let id = format!("{:?}", $operation);
        let versions = ApiEndpointVersions::All;
        $routes.add($url, ApiEndpoint::new(id, $handler, method, CONTENT_TYPE_JSON, $url.path(), versions));
    }};
}

/// What an action gives: a reply, or a saga that leads to one.
pub trait Outcome<T> {
    fn into_saga(self) -> Saga<T>;
}

impl<T: Serialize> Outcome<T> for T {
    fn into_saga(self) -> Saga<T> {
        Saga::done(self)
    }
}

impl<T> Outcome<T> for Saga<T> {
    fn into_saga(self) -> Saga<T> {
        self
    }
}

pub struct Routes(pub ApiDescription<Sim>);

impl Routes {
    pub fn plain<T: Serialize + Send + Sync + 'static, O: Outcome<T> + 'static>(
        &mut self,
        operation: Operation,
        url: &'static str,
        action: fn(&mut Api, Selector) -> ApiResult<O>,
    ) {
        let url = Url(url);
        let handler = move |context: Context, query: Query<Parameters>| async move {
            let call = Call::begin(&context, operation);
            let selector = url.selector(&context, query.into_inner()).await?;
            call.run(selector, Mentions::default(), |api, selector| action(api, selector).map(O::into_saga)).await
        };
        register!(self, operation, url, handler);
    }

    pub fn with_body<B, T, O>(
        &mut self,
        operation: Operation,
        url: &'static str,
        action: fn(&mut Api, Selector, B) -> ApiResult<O>,
    ) where
        B: RequestBody + DeserializeOwned + JsonSchema + Send + Sync + 'static,
        T: Serialize + Send + Sync + 'static,
        O: Outcome<T> + 'static,
    {
        let url = Url(url);
        let handler = move |context: Context, query: Query<Parameters>, body: TypedBody<B>| async move {
            let call = Call::begin(&context, operation);
            let selector = url.selector(&context, query.into_inner()).await?;
            let body = body.into_inner();
            call.run(selector, body.mentions(), |api, selector| action(api, selector, body).map(O::into_saga)).await
        };
        register!(self, operation, url, handler);
    }

    pub fn paginated<T: Listed + Serialize + Send + Sync + 'static>(
        &mut self,
        operation: Operation,
        url: &'static str,
        list: fn(&mut Api, Selector, &Page) -> ApiResult<Vec<T>>,
    ) {
        let url = Url(url);
        let handler = move |context: Context, query: Query<PaginationParams<Scan, Bookmark>>| async move {
            let call = Call::begin(&context, operation);
            let query = query.into_inner();
            let asked = context.page_limit(&query)?.get() as usize;
            let limit = context.context().conditions().page_limit.map_or(asked, |cap| cap.min(asked));
            let (scan, after) = match query.page {
                WhichPage::First(scan) => (scan, None),
                WhichPage::Next(bookmark) => (bookmark.scan, Some(bookmark.last)),
            };
            let sort = scan.sort_by.unwrap_or(NameOrIdSortMode::NameAscending);
            let selector = url.selector(&context, scan.parameters.clone()).await?;
            let read_page = |api: &mut Api, selector| {
                let items = list(api, selector, &Page { limit, sort, after })?;
                call.count_listed(items.len());
                let bookmark = |item: &T, scan: &Scan| Bookmark { scan: scan.clone(), last: item.marker(sort) };
                ResultsPage::new(items, &scan, bookmark).map(Saga::done).map_err(|_| ApiError::from_status(500))
            };
            call.run(selector, Mentions::default(), read_page).await
        };
        register!(self, operation, url, handler);
    }

    fn add(&mut self, url: Url, mut endpoint: ApiEndpoint<Sim>) {
        if url.has_variable() {
            let path = Path::<PathParameters>::metadata(ApiEndpointBodyContentType::Json);
            endpoint.parameters.extend(path.parameters);
        }
        self.0.register(endpoint).expect("endpoints do not clash");
    }
}
